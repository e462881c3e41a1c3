"""Video inpainting."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn

from feedline.models.inpainter import Inpainter
from feedline.models.provider import baseline
from feedline.models.smooth_fill import smooth_fill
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
from feedline.tasks.inpaint.data import InpaintBatch, InpaintRecipe
from feedline.training.task import Criterion, Summary, Sums, as_floats


class Inpaint(ScoredTask):
    data = InpaintRecipe()
    model_providers = (baseline("inpainter", Inpainter),)
    figure_names = ("psnr", "ssim")
    monitor = "psnr"
    flags: ClassVar[Mapping[str, Any] | None] = {"fill_flow": bool}

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {"model": "inpainter"}

    def loss(self, model: nn.Module, batch: InpaintBatch) -> Sums:
        return self._errors(self._run(model, batch), batch.images, batch.masks)

    def use_loss(self, loss: Criterion | Mapping[str, Any]) -> None:
        self._criterion = only_a_function(self, loss)

    def predict(self, model: nn.Module, batch: InpaintBatch) -> list[dict[str, Any]]:
        guesses = as_bytes(self._run(model, batch)).where(batch.masks, batch.images)
        return [
            prediction(
                *(each[at, counted] for each in (guesses, batch.images, batch.frame_indices))
            )
            for at, counted in enumerate(batch.counted)
        ]

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.common.sequence_choices import choose

        return choose(data, setting, self.data.defaults(None), "inpainter")

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.inpaint import demo

        demo.write(folder)
        return demo.PLAN

    def _look(self, model: nn.Module, batch: InpaintBatch) -> tuple[Sums, Any]:
        output, scored = self._run(model, batch), []
        for at, (id_, counted) in enumerate(zip(batch.ids, batch.counted, strict=True)):
            own, truth, masks = (each[at, counted] for each in (output, batch.images, batch.masks))
            guess = as_bytes(own).where(masks, truth)
            figures = psnr(guess, truth).tolist(), ssim(guess, truth).tolist()
            losses = as_floats(self._errors(own[None], truth[None], masks[None]))
            scored.append(Scored(id_, int(batch.lengths[at]), *figures, losses))
        return {}, scored

    def _score(self, seen: Sequence[Any]) -> Summary:
        return picture_scores(seen)

    def _run(self, model: nn.Module, batch: InpaintBatch) -> Tensor:
        """The model sees nothing of what is in the holes."""
        masks, fill = batch.masks, batch.flags.get("fill_flow")
        flows = {
            name: smooth_fill(flow, masks) if fill else flow.masked_fill(masks, 0)
            for name in ("flow_forward", "flow_backward")
            if (flow := getattr(batch, name)) is not None
        }
        frames = self.inputs(model, batch.images).masked_fill(masks, 0)
        return checked_output(model(frames, masks, **flows), batch.images)

    def _errors(self, output: Tensor, truth: Tensor, masks: Tensor) -> Sums:
        if self._criterion:
            return {"loss": sum_and_count(self._criterion, output, truth / 255, len(truth))}
        error = (output - truth / 255).abs().mean(-3, keepdim=True)
        return {
            name: ((error * where).sum(), where.sum())
            for name, where in (("holes", masks), ("outside", ~masks))
        }
