import numpy as np
import pytest
import torch
from torch import nn

import feedline as fl
from feedline.models.plane_sweep import PlaneSweep
from feedline.tasks.views.task import Views
from feedline.tools.demo import write_demo
from tests.media.video_files import psnr
from tests.tasks.sequence_plans import loader_of, pictures


class FirstInput(nn.Module):
    mean, std = 0.0, 1.0

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(1.0))

    def forward(self, images, rays, c2w, intrinsics):
        assert (images.shape[1], rays.shape[1], c2w.shape[1], intrinsics.shape[1]) == (2, 4, 4, 4)
        return self.gain * images[:, [0, 0]]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return write_demo("views", tmp_path_factory.mktemp("demo"))


def test_loss_scores_and_predictions_are_of_the_targets(demo):
    val = fl.Loader(demo, split="val", workers=0)
    images = np.concatenate([pictures(batch.images) for batch in val])
    figures = fl.Trainer(FirstInput(), val=val, device="cpu").evaluate()
    scores = [psnr(views[0], target) for views in images for target in views[2:]]
    assert (figures["samples"], figures["walks/samples"], figures["photos/samples"]) == (9, 6, 3)
    assert figures["psnr"] == pytest.approx(np.mean(scores))
    assert figures["loss"] == pytest.approx(
        np.mean((images[:, 2:] / 255 - images[:, :1] / 255) ** 2)
    )

    with torch.no_grad():
        result = Views().predict(FirstInput(), batch := val.batch(0))[0]
    assert np.array_equal(result["frames"], images[0, [0, 0]])
    assert result["frame_indices"] == batch.frame_indices[0, 2:].tolist()


def test_the_baseline_ignores_the_scenes_scale(demo):
    model = PlaneSweep()
    small, large = (
        loader_of("views", {"path": demo.parent / "photos", "scene_scale": scale}, size=16).batch(0)
        for scale in (0.01, 1)
    )
    losses = [Views().loss(model, batch)["loss"][0].item() for batch in (small, large)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_the_baseline_learns_to_beat_the_mean_colour_on_held_out_scenes(demo):
    torch.manual_seed(0)
    source = {"path": demo.parent / "walks", "holdout": 6}
    train, val = (loader_of("views", source, size=24, split=split) for split in ("train", "val"))
    trainer = fl.Trainer(PlaneSweep(), train, val, lr=5e-3, val_every=5, device="cpu")
    before, after = trainer.evaluate()["psnr"], trainer.fit(epochs=5)["psnr"]
    targets = [view for batch in val for views in pictures(batch.images) for view in views[2:]]
    assert after > before + 1
    assert after > np.mean([psnr(view, view.mean((0, 1))) for view in targets]) + 2
