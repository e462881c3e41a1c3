"""The checkpoints that YOLOX's authors published: fetching them, and loading them into ours."""

import http.client
import re
import shutil
import urllib.request
import uuid
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from feedline.errors import FeedlineError
from feedline.models.heads import with_rows_by_name
from feedline.models.weights import load_plain
from feedline.models.yolox.network import YOLOX
from feedline.system import locks
from feedline.system.machine import cache_folder

RELEASE = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
PATIENCE = 30  # seconds of silence from the server

# Their names for the weights to ours, applied in this order.
RENAMES = {
    r"^backbone\.backbone\.stem\.conv": "backbone.stem",
    r"^backbone\.backbone\.dark": "backbone.c",
    r"^backbone\.lateral_conv0": "neck.narrow5",
    r"^backbone\.C3_p4": "neck.merge4",
    r"^backbone\.reduce_conv1": "neck.narrow4",
    r"^backbone\.C3_p3": "neck.p3",
    r"^backbone\.bu_conv2": "neck.down3",
    r"^backbone\.C3_n3": "neck.p4",
    r"^backbone\.bu_conv1": "neck.down4",
    r"^backbone\.C3_n4": "neck.p5",
    r"^head\.stems\.(\d)": r"heads.\1.stem",
    r"^head\.cls_convs\.(\d)": r"heads.\1.class_branch",
    r"^head\.reg_convs\.(\d)": r"heads.\1.box_branch",
    r"^head\.cls_preds\.(\d)": r"heads.\1.classes",
    r"^head\.reg_preds\.(\d)": r"heads.\1.box",
    r"^head\.obj_preds\.(\d)": r"heads.\1.objectness",
    r"\.conv1\.": ".first.",
    r"\.conv2\.": ".second.",
    r"\.conv3\.": ".mix.",
    r"\.m\.": ".bottlenecks.",
    r"\.dconv\.": ".0.",
    r"\.pconv\.": ".1.",
}


def load_published(model: YOLOX, file: str | Path, class_names: Sequence[str] = ()) -> None:
    """Load a checkpoint in the authors' format. A file that does not fit changes nothing.

    If it has another number of classes, the model keeps its own last layer for the classes.
    With the model's `class_names`, the file is taken for COCO's, and rows are kept by name.
    """
    own = model.state_dict()
    weights = {_our_name(name): value for name, value in _read(file).items()}
    if class_names:
        weights = with_rows_by_name(model, weights, _coco_classes(), class_names)
    differing = {
        name
        for name in own.keys() | weights.keys()
        if name not in own or name not in weights or own[name].shape != weights[name].shape
    }
    if misfits := sorted(name for name in differing if ".classes." not in name):
        raise FeedlineError(
            f"{file} holds another model: {len(misfits):,} weights do not fit, such as "
            f"{misfits[0]}. Make `name:` the size of YOLOX that this file was trained as."
        )
    model.load_state_dict({name: (own if name in differing else weights)[name] for name in own})


def download(name: str) -> Path:
    """The published checkpoint of the model `name`, fetched into the cache if it is not there."""
    file = cache_folder() / "weights" / f"{name.replace('-', '_')}.pth"
    if file.exists():
        return file
    url = f"{RELEASE}/{file.name}"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with locks.waiting(file.with_suffix(".lock")):  # ranks share one download
            if not file.exists():
                _fetch(url, file)
    except (OSError, http.client.HTTPException, FeedlineError) as error:
        reason = "what arrived is no whole checkpoint" if type(error) is FeedlineError else error
        raise FeedlineError(
            f"Could not download {url} ({reason}). Fetch it some other way, and in place of "
            f"`pretrained: true` write `weights: {file.name}`; or train from scratch with "
            "`--set model.pretrained=false`."
        ) from error
    return file


def _fetch(url: str, file: Path) -> None:
    partial = file.with_suffix(f".{uuid.uuid4().hex}.partial")  # a lock may be taken over
    try:
        with urllib.request.urlopen(url, timeout=PATIENCE) as reply, partial.open("wb") as out:
            shutil.copyfileobj(reply, out)
        _read(partial)  # a cut connection or a proxy's login page must not end up in the cache
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _read(file: str | Path) -> dict[str, Tensor]:
    """The weights in `file`, alone or under `model`, without running any code that it holds."""
    cure = "Point `weights:` at a whole YOLOX checkpoint, such as yolox_s.pth."
    try:
        saved = load_plain(file)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise FeedlineError(f"{file}: {error.strerror}. {cure}") from error
    except Exception as error:  # unpickling bytes that are no pickle can raise nearly anything
        raise FeedlineError(
            f"{file} is damaged, or holds more than tensors and numbers. {cure}"
        ) from error
    weights = saved.get("model", saved) if isinstance(saved, dict) else None
    if not isinstance(weights, dict) or not all(map(torch.is_tensor, weights.values())):
        raise FeedlineError(f"{file} holds no weights under `model`. {cure}")
    return weights


def _coco_classes() -> list[str]:
    from torchvision.models.detection import SSD300_VGG16_Weights

    by_id = SSD300_VGG16_Weights.COCO_V1.meta["categories"]
    return [name for name in by_id[1:] if name != "N/A"]


def _our_name(name: str) -> str:
    for theirs, ours in RENAMES.items():
        name = re.sub(theirs, ours, name)
    return name
