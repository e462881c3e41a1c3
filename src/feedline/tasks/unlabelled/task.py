"""What a task on unlabelled pictures starts from. The loss is the subclass's."""

from pathlib import Path
from typing import Any

from torch import nn

from feedline.errors import FeedlineError
from feedline.geometry.affine import Size
from feedline.models.onnx import FromBytes, onnx_graph
from feedline.models.timm_models import TIMM
from feedline.tasks.common.whole_picture import checked_rows
from feedline.tasks.unlabelled.data import UnlabelledBatch, UnlabelledRecipe
from feedline.training.task import Sums, Task


class Unlabelled(Task):
    """Its model turns a picture into features, and those are what it predicts."""

    data = UnlabelledRecipe()
    # A dataset of the user's may have classes, which must not give the model a head.
    model_providers = (TIMM._replace(build=lambda asked: TIMM.build(asked._replace(classes=0))),)

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {"model": "resnet18"}

    def loss(self, model: nn.Module, batch: UnlabelledBatch) -> Sums:
        raise FeedlineError(
            "`unlabelled` has no loss of its own. Define `loss` in a subclass of "
            'feedline.tasks.Unlabelled, and name that in the plan: `task: "module:Class"`. '
            "`feedline demo --task unlabelled` writes one to start from."
        )

    def predict(self, model: nn.Module, batch: UnlabelledBatch) -> list[dict[str, Any]]:
        features = model(self.inputs(model, batch.images))
        rows = checked_rows(features, getattr(features, "shape", [0])[-1])
        return [{"features": row} for row in rows.tolist()]

    def table_rows(self, model: nn.Module, batch: Any, truth: bool) -> list[dict[str, Any]]:
        rows = (each["features"] for each in Unlabelled.predict(self, model, batch))
        return [{f"feature/{n}": value for n, value in enumerate(row)} for row in rows]

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        return onnx_graph(FromBytes(model, lambda features: features), size, ["features"])

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.unlabelled.choices import choose

        return choose(data, setting)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.unlabelled import demo

        demo.write(folder)
        return demo.PLAN
