"""View synthesis."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn

from feedline.models.plane_sweep import PlaneSweep
from feedline.models.provider import baseline
from feedline.tasks.common.criterion import only_a_function, sum_and_count
from feedline.tasks.common.picture_scores import (
    Scored,
    as_bytes,
    checked_output,
    picture_scores,
    prediction,
    psnr,
    ssim,
)
from feedline.tasks.common.scored import ScoredTask
from feedline.tasks.views.data import ViewsBatch, ViewsRecipe
from feedline.training.task import Criterion, Summary, Sums, as_floats


class Views(ScoredTask):
    data = ViewsRecipe()
    model_providers = (baseline("plane-sweep", PlaneSweep),)
    figure_names = ("psnr", "ssim")
    monitor = "psnr"
    shared_count = True
    flags: ClassVar[Mapping[str, Any] | None] = {}

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {"model": "plane-sweep"}

    def loss(self, model: nn.Module, batch: ViewsBatch) -> Sums:
        return self._error(*self._run(model, batch))

    def use_loss(self, loss: Criterion | Mapping[str, Any]) -> None:
        self._criterion = only_a_function(self, loss)

    def predict(self, model: nn.Module, batch: ViewsBatch) -> list[dict[str, Any]]:
        output, truth = self._run(model, batch)
        targets = slice(batch.inputs, None)
        return [
            prediction(as_bytes(output[at]), truth[at], batch.frame_indices[at, targets])
            | {"camera_indices": batch.camera_indices[at, targets].tolist()}
            for at in range(len(truth))
        ]

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.common.sequence_choices import choose

        return choose(data, setting, self.data.defaults(None), "plane-sweep")

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.views import demo

        demo.write(folder)
        return demo.PLAN

    def _look(self, model: nn.Module, batch: ViewsBatch) -> tuple[Sums, Any]:
        scored = []
        for id_, output, truth in zip(batch.ids, *self._run(model, batch), strict=True):
            guess = as_bytes(output)
            figures = psnr(guess, truth).tolist(), ssim(guess, truth).tolist()
            losses = as_floats(self._error(output[None], truth[None]))
            scored.append(Scored(id_, len(truth), *figures, losses))
        return {}, scored

    def _score(self, seen: Sequence[Any]) -> Summary:
        return picture_scores(seen)

    def _run(self, model: nn.Module, batch: ViewsBatch) -> tuple[Tensor, Tensor]:
        """The model's targets, and the true ones."""
        images, truth = batch.images[:, : batch.inputs], batch.images[:, batch.inputs :]
        output = model(
            self.inputs(model, images), batch.rays(), batch.c2w, batch.intrinsics, **batch.extras
        )
        return checked_output(output, truth), truth

    def _error(self, output: Tensor, truth: Tensor) -> Sums:
        if self._criterion:
            return {"loss": sum_and_count(self._criterion, output, truth / 255, len(truth))}
        errors = (output - truth / 255).square().mean((-3, -2, -1))
        return {"loss": (errors.sum(), errors.numel())}
