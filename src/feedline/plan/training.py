"""The keys that say how to train, which a plan and a `Trainer` share."""

import sys
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from feedline.plan.values import Arguments, Keys, Location, Name, OneOrMore, numbers_in, yes_or_no
from feedline.system.usercode import is_reference
from feedline.transforms.settings import Count, NonNegative, Positive, Probability

LARGEST = 1e30  # of an optimizer's settings, which torch scales and then converts to float32

Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Patterns = Annotated[list[Name], OneOrMore]


class ModelKeys(Keys):
    """The network to train."""

    short_for = "name"
    advice = "The model's own arguments go under `args`."

    name: str | None = None
    """A timm model, transformers/NAME, torchvision/NAME, smp/NAME, yolox-s, "module:callable"."""
    pretrained: bool = False
    """Start from the model's published weights."""
    weights: Location | None = None
    """Start from this model file or published checkpoint."""
    args: Arguments = Field(default_factory=dict)
    """Keyword arguments for whatever builds the model."""

    @classmethod
    def gather(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls.others_as_args(given) if is_reference(str(given.get("name"))) else given

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if self.name is None and self.weights is None:
            raise ValueError("give the model's `name`, or `weights` with a model file")
        return self


class OptimizerKeys(Keys):
    """Keys not listed here, such as `betas` or `nesterov`, go to torch's optimizer."""

    short_for = "name"

    name: Annotated[str, Lower] | None = None
    """adam, adamw, sgd, rmsprop or adagrad."""
    lr: Positive | None = None
    """The learning rate that the schedule scales."""
    weight_decay: NonNegative | None = None
    """By default torch's."""
    decay_biases: bool | None = None
    """Whether weight decay also applies to biases, norms and the model's `no_weight_decay()`."""
    lr_scale: dict[Name, Positive] | None = None
    """Factors on the rate, for `backbone` or for patterns of parameter names."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] | None = None
    """Each layer's rate is this share of the next one's, back from the head."""
    args: Arguments = Field(default_factory=dict)
    """Further keyword arguments for torch's optimizer."""

    @classmethod
    def gather(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls.others_as_args(given)

    @field_validator("lr", "weight_decay", "lr_scale", "args")
    @classmethod
    def _fits_torch(cls, value: Any) -> Any:
        for number in numbers_in(value):
            if not abs(number) <= (sys.maxsize if isinstance(number, int) else LARGEST):
                raise ValueError(f"{number:g} is not a number that an optimizer can work with")
        return value


class LossKeys(Keys):
    """Keys not listed here, such as `dice`, are the settings of that loss."""

    short_for = "name"

    name: str | None = None
    """One of the task's losses, or "module:function"."""
    args: Arguments = Field(default_factory=dict)
    """Its settings."""

    @field_validator("name")
    @classmethod
    def _in_any_case(cls, name: str | None) -> str | None:
        return name if name is None or is_reference(name) else name.lower()

    @classmethod
    def gather(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls.others_as_args(given)


class ScheduleKeys(Keys):
    """How the learning rate changes."""

    short_for = "name"

    name: Annotated[str, Lower] | None = None
    """constant, step, plateau or cosine."""
    warmup_epochs: NonNegative | None = None
    """The rate rises from 0 over this many epochs."""
    warmup_steps: Annotated[int, Field(ge=0)] | None = None
    """In place of `warmup_epochs`."""
    warmup_power: Positive | None = None
    """1 for a linear warm-up, 2 for a quadratic one."""
    floor: Probability | None = None
    """The share of `lr` under which the schedule does not go, and at which `cosine` ends."""
    factor: Annotated[float, Field(gt=0, lt=1)] | None = None
    """What `step` and `plateau` multiply the rate by."""
    every: Count | None = None
    """Epochs between the drops of `step`."""
    patience: Annotated[int, Field(ge=0)] | None = None
    """Validations without a lower loss that `plateau` sits through."""

    @classmethod
    def gather(cls, given: dict[str, Any]) -> dict[str, Any]:
        torch_names = {"gamma": "factor", "step_size": "every"}
        return {torch_names.get(key, key): value for key, value in given.items()}

    @model_validator(mode="after")
    def _one_warmup(self) -> Self:
        if self.warmup_epochs is not None and self.warmup_steps is not None:
            raise ValueError("give `warmup_epochs` or `warmup_steps`, not both")
        return self


def _decay(value: Any) -> Any:
    value = yes_or_no(value)
    return 0.9998 if value is True else 0 if value is False else value


class TrainingKeys(Keys):
    """Where a key is left out, the task's default applies, and otherwise feedline's."""

    optimizer: OptimizerKeys | None = None
    """By default adam at a rate of 0.001."""
    schedule: ScheduleKeys | None = None
    """By default constant."""
    freeze: Patterns | None = None
    """What does not learn, until a stage says otherwise."""
    ema: Annotated[float, Field(ge=0, lt=1), BeforeValidator(_decay)] | None = None
    """Evaluate and save an average of the weights with this decay; true means 0.9998."""
    clip_grad: Positive | None = None
    """The largest norm of the global batch's gradient."""
    precision: Annotated[Literal["auto", "fp32", "bf16", "fp16"], Lower] = "auto"
    """`auto` is bf16 on a GPU that has it, fp16 on other CUDA GPUs, and fp32 elsewhere."""
    compile: bool = False
    """Train through `torch.compile`."""
    micro_batch: Count | None = None
    """The most samples that a rank sends through the model at once."""
    sync_bn: bool = False
    """Take batch-norm statistics over all ranks."""
    val_every: Count = 1
    """Epochs between validations, unless a stage says otherwise."""
    early_stop: Count | None = None
    """Stop after this many validations in a row without a better `monitor`."""
    monitor: str | None = None
    """The validation figure that decides what is best."""
    checkpoint_every: Count | None = None
    """Steps between checkpoints. By default every nine minutes, and each epoch's end has one."""
