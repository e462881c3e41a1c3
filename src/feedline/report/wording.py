"""How figures and stages are written for people."""

import re
from collections.abc import Sequence
from typing import Any

from feedline.plan.stage import StageKeys
from feedline.plan.transform_list import name_and_settings

_SHARES = re.compile(
    r"(balanced_|pixel_)?accuracy|m?iou|dice|top5|(macro_)?f1|precision|recall"
    r"|m?ap|(\w+_)?ap(\d*|_\w+)|auc|data_wait"
)
_BY_CLASS = ("ap", "mask_ap", "keypoint_ap", "iou", "f1", "auc", "rmse", "mae", "r2")
_TITLES = {
    "top5": "Top-5 accuracy",
    "macro_f1": "Macro F1",
    "map": "Mean AP",
    "r2": "R²",
    "miou": "Mean IoU",
    "iou": "IoU",
    "lr": "Learning rate",
    "samples_per_second": "Samples per second",
    "data_wait": "Time waiting for data",
}


def title_of(figure: str) -> str:
    if re.fullmatch(r"ap\d*|psnr|ssim|f1|auc|rmse|mae", figure):
        return figure.upper()
    if figure.startswith("ap_"):
        return f"AP, {figure[3:]} boxes"
    if found := re.fullmatch(r"([a-z]+)_(ap\d*)(?:_(\w+))?", figure):
        return f"{found[1].capitalize()} {found[2].upper()}" + (f", {found[3]}" if found[3] else "")
    return _TITLES.get(figure, figure.replace("_", " ").capitalize())


def is_share(figure: str) -> bool:
    """Whether the figure runs from 0 to 1, and so is written as a percentage."""
    return bool(_SHARES.fullmatch(figure))


def is_best_low(figure: str) -> bool:
    """`figure` may begin with a source's name, and end with that of a class or column."""
    *before, last = figure.split("/")
    last = next((part for part in before if part in _BY_CLASS), last)
    words = re.split("[^a-z]+", last.lower())
    return not {"loss", "error", "mae", "mse", "rmse"}.isdisjoint(words)


def written(figure: str, value: float | None) -> str:
    """`value` is None where it was not finite."""
    if value is None:
        return "–"
    if is_share(figure):
        return f"{value:.1%}"
    if figure == "psnr":
        return f"{value:.2f} dB"
    return f"{value:,.0f}" if isinstance(value, int) or 100 <= abs(value) < 1e9 else f"{value:#.3g}"


def stage_summary(stage: StageKeys, batch: Any) -> str:
    """`batch` is one of the stage's, and has its sizes."""

    def described(images: Any, entries: Sequence[Any] | None) -> str:
        names = ", ".join(name_and_settings(each)[0] for each in entries or [])
        return " · ".join(filter(None, ("{} × {}".format(*images.shape[-2:]), names)))

    parts = [
        f"{name}: {keys.count} of {described(batch.crops[name], keys.transforms)}"
        for name, keys in (stage.crops or {}).items()
    ] or [described(batch.images, stage.transforms)]
    flags = ", ".join(f"{name}: {value}" for name, value in (stage.flags or {}).items())
    frozen = stage.freeze and f"frozen: {', '.join(stage.freeze)}"
    return " · ".join(filter(None, (*parts, flags, frozen or "")))
