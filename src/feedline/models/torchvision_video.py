"""Classifiers of clips from torchvision."""

from typing import Any

from torch import Tensor, nn

from feedline.errors import FeedlineError, listing
from feedline.models.defaults import set_defaults
from feedline.models.heads import Head, all_but_head, set_head
from feedline.models.provider import Provided, Provider, Request
from feedline.models.torchvision_models import (
    PREFIX,
    find_published,
    load_published,
    offers,
    refuse_reserved,
)


class ColoursFirst(nn.Module):
    """`net`, which takes [B, 3, T, H, W], for clips of [B, T, 3, H, W]."""

    def __init__(self, net: nn.Module, name: str, published: Any) -> None:
        super().__init__()
        self.net, self._name = net, name
        transforms = published.transforms()
        self.mean, self.std = tuple(transforms.mean), tuple(transforms.std)
        self._frames = published.meta.get("min_temporal_size", 1)

    def forward(self, clips: Tensor) -> Tensor:
        count = clips.shape[1]
        if count < self._frames or (_is_fixed(self._name) and count != self._frames):
            more = "" if _is_fixed(self._name) else " or more"
            raise FeedlineError(
                f"{self._name} takes {self._frames} frames{more}, not {count}; write "
                f"`clip: {{frames: {self._frames}}}` among the transforms."
            )
        return self.net(clips.transpose(1, 2))


def _is_fixed(name: str) -> bool:
    """Whether its position embeddings are for one shape of clip."""
    return name.startswith("mvit")


def _build(request: Request) -> Provided:
    from torchvision.models import get_model

    name, published = find_published("video", request.name)
    refuse_reserved(request.args)
    side = published.meta["min_size"][0]
    for size in request.sizes:
        if min(size) < side or (_is_fixed(name) and max(size) != side):
            more = "" if _is_fixed(name) else " or more"
            raise FeedlineError(f"{name} takes a `size` of {side}{more}, not {list(size)}.")
    try:
        net = get_model(name, num_classes=request.classes, **request.args)
    except (TypeError, ValueError) as error:
        args = listing(request.args)
        raise FeedlineError(f"{name} does not take the args {args} ({error}).") from error
    head = [key for key, _ in net.named_parameters()][-2:]
    set_head(net, Head(head))
    if request.download:
        load_published(net, name, published, request)
    model = ColoursFirst(net, name, published)
    set_head(model, Head([f"net.{key}" for key in head]))
    vars(model)["backbone_patterns"] = all_but_head(model)
    set_defaults(model, request, detector=False)
    return model, request.args, {}


VIDEO_CLASSIFIERS = Provider(f"{PREFIX}NAME", offers, _build)
