"""Classifiers, detectors and segmenters from transformers, from the hub or a folder."""

import contextlib
import copy
import inspect
import json
import logging
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from feedline.errors import FeedlineError, first_line, listing, suggest
from feedline.models.defaults import set_defaults
from feedline.models.heads import (
    Head,
    all_but_head,
    names_with_class_rows,
    set_head,
    with_rows_by_name,
)
from feedline.models.normalisation import IMAGENET_MEAN, IMAGENET_STD
from feedline.models.provider import Provided, Provider, Request
from feedline.models.timm_models import require_sizes
from feedline.models.transformers_detector import QueryDetector

log = logging.getLogger("feedline")

PREFIX = "transformers/"
#: The `args` that are feedline's. All others are keys of the configuration.
_OWN = ("config", "mean", "std", "bgr")
#: What a model file need not say of a configuration.
_UNSTORED = ("id2label", "label2id", "_name_or_path", "auto_map")
#: In place of the published settings. DETR's `auxiliary_loss` must stay off: with it, transformers
#: puts a norm between the decoder's layers, which the published weights were not trained with.
_FOR_FINE_TUNING = {"detr": {"dropout": 0.0}}


class Logits(nn.Module):
    """`net` from images to its logits alone."""

    bgr = False  #: whether it takes blue first, as MobileViT does

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        any_size = "interpolate_pos_encoding"
        self._options = (
            {any_size: True} if any_size in inspect.signature(net.forward).parameters else {}
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.net(pixel_values=images.flip(1) if self.bgr else images, **self._options).logits


def _build(kind: str, adapter: Callable[[Any], nn.Module], request: Request) -> Provided:
    name, args = request.name, request.args
    for package in ("transformers", *(["scipy"] if adapter is QueryDetector else [])):
        if not find_spec(package):
            raise FeedlineError(
                f"{name} needs the extra feedline[transformers]: pip install transformers scipy"
            )
    import transformers

    auto, source = getattr(transformers, f"AutoModelFor{kind}"), _source(request)
    with _quiet():
        config = _config(source, request)
        if type(config) not in auto._model_mapping:
            raise FeedlineError(
                f"{name} is a {config.model_type}, which transformers' {auto.__name__} does not "
                "build. Choose a model for this task."
            )
        build = partial(_untrained, auto, config, name)
        model = adapter(build(request.classes))
        set_head(model, Head(names_with_class_rows(lambda classes: adapter(build(classes)))))
        if request.download:
            _load_published(model, auto, source, config, request)
        implied = {"config": _stored(config)} | _pixel_format(source, request)
    if request.class_names:
        labels = dict(enumerate(request.class_names))
        model.net.config.id2label = labels  # type: ignore[union-attr]
        model.net.config.label2id = {label: n for n, label in labels.items()}  # type: ignore[union-attr]
    settings = implied | args
    vars(model).update({key: settings[key] for key in _OWN[1:] if key in settings})
    vars(model)["backbone_patterns"] = _backbone(model)
    set_defaults(model, request, detector=adapter is QueryDetector)
    require_sizes(model, name, request.sizes)
    return model, args, {key: value for key, value in implied.items() if key not in args}


def _source(request: Request) -> str:
    """A folder, relative to the plan, or else a name on the hub."""
    given = request.name.removeprefix(PREFIX)
    folder = (request.folder or Path.cwd()) / Path(given).expanduser()
    is_needed = request.download or "config" not in request.args
    if is_needed and given.startswith(("/", ".", "~")) and not folder.is_dir():
        raise FeedlineError(f"There is no folder {folder}.")
    return str(folder) if folder.is_dir() else given


def _config(source: str, request: Request) -> Any:
    from transformers import AutoConfig

    if "config" in request.args:
        try:
            config = AutoConfig.for_model(**copy.deepcopy(request.args["config"]))
        except Exception as error:  # its checks raise errors of many kinds
            raise FeedlineError(
                "`args.config` must hold a `model_type` of transformers and that type's settings "
                f"({first_line(error)[:200]})."
            ) from error
    else:
        with _fetching(source):
            config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        if request.pretrained:
            config.update(_FOR_FINE_TUNING.get(config.model_type, {}))
    known = [key for key in config.to_dict() if key not in _UNSTORED]
    for key, value in request.args.items():
        if key not in (*known, *_OWN):
            raise FeedlineError(f'{request.name} has no arg "{key}"; {suggest(key, known, "args")}')
        if key not in _OWN:
            setattr(config, key, value)
    return config


def _stored(config: Any) -> dict[str, Any]:
    """Every setting, since the library's defaults may change."""

    def cleaned(keys: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in keys.items() if key not in _UNSTORED}

    return json.loads(config.to_json_string(use_diff=False), object_hook=cleaned)


def _untrained(auto: Any, config: Any, name: str, classes: int) -> Any:
    config = copy.deepcopy(config)
    config.num_labels = classes
    config.architectures = config.architectures or []  # it chooses among a type's several heads
    try:
        # A configuration could otherwise name an attention kernel on the hub, which is code.
        return auto.from_config(
            config, dtype=torch.float32, trust_remote_code=False, attn_implementation=None
        )
    except Exception as error:  # its checks raise errors of many kinds
        raise FeedlineError(f"transformers could not build {name}: {first_line(error)}") from error


def _backbone(model: Any) -> list[str]:
    """Patterns for the module called `backbone`, or else for the network under the head."""
    modules = dict(model.named_modules())
    named = (name for name in modules if name.endswith((".backbone", ".conv_encoder")))
    base = (name for name, module in modules.items() if module is model.net.base_model)
    return all_but_head(model, next(named, None) or next(base))


def _load_published(model: Any, auto: Any, source: str, config: Any, request: Request) -> None:
    with _fetching(source):
        published, report = auto.from_pretrained(
            source,
            config=copy.deepcopy(config),
            dtype=torch.float32,
            trust_remote_code=False,
            attn_implementation=None,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    if misfits := sorted(name for name, *_ in report["mismatched_keys"]):
        raise FeedlineError(
            f"with these `args`, the weights of {source} do not fit: {listing(misfits, 3)}."
        )
    missing = set(report["missing_keys"])
    weights = {f"net.{n}": value for n, value in published.state_dict().items() if n not in missing}
    if not weights:
        raise FeedlineError(f"{source} has none of the weights of a {type(published).__name__}.")
    old = [config.id2label[row] for row in range(config.num_labels)]
    weights, own = with_rows_by_name(model, weights, old, request.class_names), model.state_dict()
    fitting = {name: value for name, value in weights.items() if value.shape == own[name].shape}
    if fresh := model.load_state_dict(fitting, strict=False).missing_keys:
        log.info("%s has no weights for %s, which start afresh.", source, listing(fresh, 4))


def _pixel_format(source: str, request: Request) -> dict[str, Any]:
    """`mean`, `std` and `bgr`, from what the model's own processor makes of plain colours."""
    from transformers import AutoImageProcessor

    has_own = request.args.keys() >= {"mean", "std"}
    if has_own or ("config" in request.args and not request.pretrained):
        return {"mean": list(IMAGENET_MEAN), "std": list(IMAGENET_STD)}
    try:
        processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise FeedlineError(
            f"{source} does not say how its images are normalised ({first_line(error)[:200]}). "
            "Add its preprocessor_config.json, or give `mean` and `std` under `args`."
        ) from error
    colours = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
    pixels = processor(images=colours, return_tensors="pt")["pixel_values"]
    black, white, red = pixels[..., pixels.shape[-2] // 2, pixels.shape[-1] // 2].double()
    bgr = bool(red[2] > black[2])
    values = torch.stack([-black, torch.ones(3)]) / (white - black)
    mean, std = (values.flip(1) if bgr else values).round(decimals=5).tolist()
    return {"mean": mean, "std": std} | ({"bgr": True} if bgr else {})


@contextlib.contextmanager
def _fetching(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises errors of many kinds
        cure = (
            f" Check the name and the network. Or run `hf download {source} --local-dir DIR` "
            "where there is one, copy DIR beside the plan, and name the model transformers/./DIR."
        )
        if "trust_remote_code" in str(error):
            raise FeedlineError(
                f"{source} comes with code of its own, which feedline does not run. If you trust "
                'it, build the model yourself, as "module:callable".'
            ) from error
        raise FeedlineError(
            f"transformers could not load {source}: {first_line(error)}"
            f"{'' if Path(source).is_dir() else cure}"
        ) from error


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The library would report on a head that is replaced anyway, and draw bars on every rank."""
    from transformers.utils import logging as theirs

    level, bars = theirs.get_verbosity(), theirs.is_progress_bar_enabled()
    theirs.set_verbosity_error()
    theirs.disable_progress_bar()
    try:
        yield
    finally:
        theirs.set_verbosity(level)
        if bars:
            theirs.enable_progress_bar()


def _provider(kind: str, adapter: Callable[[Any], nn.Module]) -> Provider:
    build = partial(_build, kind, adapter)
    return Provider(f"{PREFIX}NAME", lambda name: name.startswith(PREFIX), build)


CLASSIFIERS = _provider("ImageClassification", Logits)
DETECTORS = _provider("ObjectDetection", QueryDetector)
SEGMENTERS = _provider("SemanticSegmentation", Logits)
