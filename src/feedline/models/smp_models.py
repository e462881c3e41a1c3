"""Segmenters from segmentation-models-pytorch, on timm's encoders."""

from feedline.errors import FeedlineError, first_line, listing, suggest
from feedline.models.heads import Head, set_head
from feedline.models.provider import Provided, Provider, Request
from feedline.models.timm_models import OFFLINE, require_known, require_sizes

PREFIX = "smp/"


def _build(request: Request) -> Provided:
    import segmentation_models_pytorch as smp

    name, classes, args, sizes, _, download, *_ = request
    architecture, known = name.removeprefix(PREFIX).lower(), smp.MODEL_ARCHITECTURES_MAPPING
    if architecture not in known:
        choices = suggest(name, [PREFIX + each for each in known], "models")
        raise FeedlineError(f'there is no model "{name}"; {choices}')
    settings = dict(args)
    for key in settings.keys() & {"encoder_name", "encoder_weights", "classes", "activation"}:
        raise FeedlineError(f"leave `{key}` out of `args`; name a timm model as `encoder`.")
    encoder = str(settings.pop("encoder", "resnet18")).removeprefix("tu-")
    if encoder.startswith("mit_b"):
        raise FeedlineError(
            f"{encoder} is not one of timm's models, and its licence forbids commercial use. To "
            'use it all the same, build the model yourself, as "module:callable".'
        )
    require_known(encoder)
    try:
        model = smp.create_model(
            architecture, f"tu-{encoder}", download or None, classes=classes, **settings
        )
    except TypeError as error:
        raise FeedlineError(f"{name} does not take the args {listing(args)} ({error}).") from error
    except Exception as error:  # the hub's client raises errors of many kinds
        reason = f"{first_line(error)}{OFFLINE if download else ''}"
        raise FeedlineError(f"{name} could not be built on {encoder}: {reason}") from error
    published = getattr(getattr(model.encoder, "model", None), "pretrained_cfg", None) or {}
    vars(model).update({key: tuple(published[key]) for key in ("mean", "std") if key in published})
    vars(model)["backbone_patterns"] = ("encoder",)
    set_head(
        model, Head([n for n in model.state_dict() if n.startswith("segmentation_head.")][-2:])
    )
    require_sizes(model, name, sizes)
    return model, args, {}


SMP = Provider("smp/unet, smp/fpn and the like", lambda name: name.startswith(PREFIX), _build)
