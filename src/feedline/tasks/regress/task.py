"""Regression: its loss, figures and predictions."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator
from torch import Tensor, nn
from torch.nn import functional

from feedline.geometry.affine import Size
from feedline.models.onnx import FromBytes, onnx_graph
from feedline.plan.values import Keys
from feedline.tasks.common.criterion import sum_and_count
from feedline.tasks.common.whole_picture import Outputs, WholePictureTask
from feedline.tasks.regress.data import RegressBatch, RegressRecipe
from feedline.tasks.regress.scores import value_scores
from feedline.tasks.regress.units import add_units, fit_units, unit_of
from feedline.training.task import Criterion, Summary, Sums
from feedline.transforms.settings import Positive


class _Loss(Keys):
    name: Literal["mse", "l1", "mae", "huber"] | None = None
    delta: Positive = 1  #: the error, in standard deviations, from which `huber` is linear

    @model_validator(mode="after")
    def _all_keys_apply(self) -> Self:
        if self.name != "huber" and "delta" in self.model_fields_set:
            raise ValueError("`delta` goes with `name: huber`")
        return self

    def of(self, errors: Tensor) -> Tensor:
        if self.name == "huber":
            return functional.huber_loss(errors, errors.new_zeros(errors.shape), "sum", self.delta)
        return errors.abs().sum() if self.name in ("l1", "mae") else errors.square().sum()


class Regress(WholePictureTask):
    data = RegressRecipe()
    figure_names = ("rmse", "mae", "r2", "rmse/", "mae/", "r2/")
    monitor = "rmse"
    shared_count = True
    flags: ClassVar[Mapping[str, Any] | None] = {}
    _loss_keys = _Loss()

    @classmethod
    def prepare_model(
        cls, model: nn.Module, classes: int, targets: Iterable[Mapping[str, Any]] = ()
    ) -> None:
        add_units(model, classes)
        if rows := [each["targets"] for each in targets]:
            fit_units(model, rows)

    def loss(self, model: nn.Module, batch: RegressBatch) -> Sums:
        return self._loss(model, self._outputs(model, batch), batch)

    def use_loss(self, loss: Criterion | Mapping[str, Any]) -> None:
        if callable(loss):
            self._criterion = loss
        else:
            self._loss_keys = _Loss.model_validate(loss)

    def predict(self, model: nn.Module, batch: RegressBatch) -> list[dict[str, Any]]:
        return [{"values": row} for row in self._by_class(self._outputs(model, batch))]

    def table_rows(self, model: nn.Module, batch: Any, truth: bool) -> list[dict[str, Any]]:
        names = [f"truth/{name}" for name in self.classes] if len(self.classes) > 1 else ["truth"]
        truths = dict(zip(names, batch.targets.T.tolist(), strict=True)) if truth else {}
        return self._table(self._outputs(model, batch), **truths)

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        return onnx_graph(FromBytes(model, lambda values: values), size, ["values"])

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.common.whole_picture_choices import choose_uncropped

        transforms = ["resize"], "add flip, vflip or rot90 if they leave the numbers true"
        return choose_uncropped(data, setting, transforms)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.regress import demo

        demo.write(folder)
        return demo.PLAN

    def _look(self, model: nn.Module, batch: RegressBatch) -> tuple[Sums, Any]:
        values = self._outputs(model, batch)
        return self._loss(model, values, batch), Outputs.of(batch.ids, values, batch.targets)

    def _score(self, seen: Sequence[Any]) -> Summary:
        outputs = Outputs.joined(seen)
        figures, details = value_scores(outputs, self.classes)
        return Summary(figures | self._users_figures(outputs.scores, outputs.truth), details)

    def _loss(self, model: nn.Module, values: Tensor, batch: RegressBatch) -> Sums:
        if self._criterion:
            return {"loss": sum_and_count(self._criterion, values, batch.targets, len(values))}
        errors = (values - batch.targets) / unit_of(model)
        return {"loss": (self._loss_keys.of(errors), errors.numel())}
