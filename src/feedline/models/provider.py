"""Where a task's models come from: a table of feedline's own, or a library."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from feedline.errors import FeedlineError, listing
from feedline.geometry.affine import Size

Provided = tuple[nn.Module, dict[str, Any], dict[str, Any]]


DEFAULTS = "_feedline_defaults"  #: the attribute that `defaults_of` reads


class Request(NamedTuple):
    name: str
    classes: int
    args: dict[str, Any]
    sizes: Sequence[Size]  #: of the inputs that it must take
    pretrained: bool  #: whether its weights began as the published ones
    download: bool  #: whether to fetch those now
    has_weights: bool  #: whether a file of weights has settled its shapes
    class_names: Sequence[str] = ()  #: where they are known
    folder: Path | None = None  #: of the plan


class Provider(NamedTuple):
    names: str  #: says which models it has, for a message
    offers: Callable[[str], bool] | None  #: None takes any name that no other provider has
    #: Gives the network, the arguments that it was built from, and those that `pretrained` added.
    build: Callable[[Request], Provided]
    #: Loads weights that were published in a format of their own.
    load: Callable[[Any, Path], None] | None = None
    #: As `Task.to_onnx`, for models that are exported alike under any task.
    to_onnx: Callable[..., Any] | None = None


def defaults_of(model: nn.Module) -> dict[str, Any]:
    """The training keys that a library's model brings. They go before its task's."""
    return getattr(model, DEFAULTS, {})


def own_models(names: Sequence[str], build: Callable[..., nn.Module], **more: Any) -> Provider:
    """`build` takes the name, `num_classes`, `pretrained`, `class_names` and the plan's `args`."""

    def built(request: Request) -> Provided:
        name, classes, args, *_ = request
        try:
            model = build(name, classes, request.download, request.class_names, **args)
        except TypeError as error:
            raise FeedlineError(
                f"{name} does not take the args {listing(args)} ({error})."
            ) from error
        return model, args, {}

    return Provider(listing(names), names.__contains__, built, **more)


def baseline(name: str, kind: type[nn.Module]) -> Provider:
    """A small model that comes without published weights."""

    def build(
        _: str, num_classes: int, pretrained: bool, class_names: Any, **args: Any
    ) -> nn.Module:
        if pretrained:
            raise FeedlineError("this baseline has no pretrained weights; leave `pretrained` out.")
        return kind(**args)

    return own_models([name], build)
