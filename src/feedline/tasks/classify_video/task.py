"""Classifying videos. Validation and prediction average the scores of a video's clips."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from math import fsum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from feedline.geometry.affine import Size
from feedline.loader.recipes.batch import take
from feedline.models import torchvision_video
from feedline.models.onnx import FromBytes, checked_graph, example_images
from feedline.models.pooled_frames import POOLED_TIMM
from feedline.plan.transform_list import name_and_settings
from feedline.tasks.classify.task import Classify
from feedline.tasks.classify_video.clips import VideoClip
from feedline.tasks.classify_video.data import ClassifyVideoRecipe
from feedline.training.task import Summary, Sums, as_floats, loss_figures, means


class Clips(NamedTuple):
    """Those of one video that came in one batch."""

    id: str
    label: int
    wanted: int  #: the number of all the video's clips
    log_scores: NDArray[np.float32]  #: [clips, classes]
    losses: dict[str, tuple[float, float]]


class ClassifyVideo(Classify):
    data = ClassifyVideoRecipe()  # type: ignore[assignment]
    model_providers = (POOLED_TIMM, torchvision_video.VIDEO_CLASSIFIERS)  # type: ignore[assignment]
    figure_names = Classify.figure_names

    def predict(self, model: nn.Module, batch: Any) -> list[dict[str, Any]]:
        """For each clip, with all its `scores`."""
        scores = self._outputs(model, batch).softmax(1)
        columns = self._predictions(scores), self._by_class(scores), batch.frame_indices.tolist()
        return [
            best | {"scores": by_class, "frame_indices": frames}
            for best, by_class, frames in zip(*columns, strict=True)
        ]

    def join_predictions(self, clips: Sequence[dict[str, Any]]) -> dict[str, Any]:
        scores = torch.tensor([list(clip["scores"].values()) for clip in clips])
        brief = [{key: v for key, v in c.items() if key not in ("scores", "top")} for c in clips]
        return self._predictions(scores.mean(0, keepdim=True))[0] | {"clips": brief}

    def join_rows(self, clips: Sequence[dict[str, Any]]) -> dict[str, Any]:
        names = self._score_columns(["label"])
        scores = [float(np.float32(fsum(c[name] for c in clips) / len(clips))) for name in names]
        return clips[0] | dict(
            zip(names, scores, strict=True), label=self.classes[scores.index(max(scores))]
        )

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        """Of one clip, with as many frames as validation's."""
        settings = dict(map(name_and_settings, self.val_transforms)).get("clip", {})
        images, frames = example_images(size), int(settings.get("frames", VideoClip.frames))
        clips = torch.stack([images.roll(2 * at, -1) for at in range(frames)], 1)
        scoring = FromBytes(model, lambda logits: logits.softmax(1))
        return checked_graph(scoring, {"images": clips}, ["scores"])

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.classify_video.choices import choose

        return choose(data, setting)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.classify_video import demo

        demo.write(folder)
        return demo.PLAN

    def _look(self, model: nn.Module, batch: Any) -> tuple[Sums, Any]:
        logits, seen, end = self._outputs(model, batch), [], 0
        for id_, run in groupby(batch.ids):
            own = slice(first := end, end := end + len(list(run)))
            label, wanted = int(batch.labels[first]), int(batch.val_clips[first])
            losses = as_floats(self._loss(logits[own], take(batch, own)))
            log_scores = logits[own].log_softmax(1).numpy(force=True)
            seen.append(Clips(id_, label, wanted, log_scores, losses))
        return {}, seen

    def _score(self, seen: Sequence[Any]) -> Summary:
        """A video of which some clips are missing was bad, and is left out whole."""
        by_id = defaultdict(list)
        for clips in (clips for batch in seen for clips in batch):
            by_id[clips.id].append(clips)
        videos = [
            parts
            for _, parts in sorted(by_id.items())
            if sum(len(part.log_scores) for part in parts) >= parts[0].wanted
        ]
        if not videos:
            return Summary({"samples": 0}, {})
        logits = torch.from_numpy(np.stack([_log_of_sum(parts) for parts in videos]))
        labels = torch.tensor([parts[0].label for parts in videos])
        said = self._said(logits, labels, [parts[0].id for parts in videos])
        figures, details = super()._score([said])
        losses = loss_figures(means([part.losses for parts in videos for part in parts]))
        return Summary(losses | figures | {"samples": len(videos)}, details)


def _log_of_sum(parts: Sequence[Clips]) -> NDArray[np.float32]:
    """Logits whose softmax is the mean of the clips' scores, in whatever order those came."""
    log_scores = np.concatenate([part.log_scores for part in parts])
    return np.logaddexp.reduce(np.sort(log_scores, axis=0), axis=0)
