"""Classifiers from timm."""

import difflib
from collections.abc import Sequence
from typing import Any

from torch import nn

from feedline.errors import FeedlineError, listing
from feedline.transforms.affine import Size


def build_timm(name: str, classes: int, pretrained: bool, args: dict[str, Any]) -> nn.Module:
    import timm

    if ":" not in name and not timm.is_model(name):
        near = difflib.get_close_matches(name.lower(), timm.list_models(), n=3)
        hint = f"did you mean {' or '.join(near)}?" if near else "timm.list_models() lists them."
        raise FeedlineError(f'timm has no model "{name}"; {hint}')
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=classes, **args)
    except TypeError as error:
        raise FeedlineError(f"{name} does not take the args {listing(args)} ({error}).") from error
    except Exception as error:  # the hub's client raises errors of many kinds
        cure = " Without a network, give a file as `weights:`." if pretrained else ""
        reason = str(error).strip().partition("\n")[0]
        raise FeedlineError(f"timm could not build {name}: {reason}{cure}") from error


def size_arguments(name: str, sizes: Sequence[Size]) -> dict[str, Any]:
    """What a model that is built for one size, such as a ViT, needs to take these `sizes`."""
    import timm

    known = ":" not in name and timm.is_model(name)
    published = timm.get_pretrained_cfg(name.partition(".")[0]) if known else None
    if not (published and published.fixed_input_size) or set(sizes) <= {published.input_size[1:]}:
        return {}
    return {"img_size": list(sizes[0])} if len(set(sizes)) == 1 else {"dynamic_img_size": True}
