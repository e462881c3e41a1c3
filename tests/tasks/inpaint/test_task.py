import numpy as np
import pytest
import torch
from torch import nn

import feedline as fl
from feedline.models.inpainter import Inpainter
from feedline.tasks.inpaint.task import Inpaint
from feedline.tools.demo import write_demo
from tests.media.video_files import moving_frames, psnr
from tests.tasks.sequence_plans import loader_of, pictures, write_flow, write_videos


class Grey(nn.Module):
    def __init__(self):
        super().__init__()
        self.level = nn.Parameter(torch.tensor(0.2))

    def forward(self, frames, masks, **flows):
        self.seen = {"frames": frames, **flows}
        return self.level.expand_as(frames)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return write_videos(tmp_path_factory.mktemp("videos"), 12, 3)


def test_the_loss_is_mean_l1_in_the_holes_plus_mean_l1_outside(videos):
    batch = loader_of("inpaint", videos).batch(0)
    error, holes = (batch.images / 255 - 0.2).abs(), batch.masks.expand_as(batch.images)
    terms = {name: (t / count).item() for name, (t, count) in Inpaint().loss(Grey(), batch).items()}
    wanted = {"holes": error[holes].mean().item(), "outside": error[~holes].mean().item()}
    assert terms == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("fill", [False, True])
def test_the_model_sees_nothing_of_what_is_in_the_holes(videos, tmp_path, fill):
    fields = [np.full((48, 64, 2), 3.0)] * 11
    source = {"path": videos / "0", "flow": write_flow(tmp_path, "0", fields, fields)}
    batch = loader_of("inpaint", source, ["holes"], flags={"fill_flow": fill}).batch(0)
    batch.flow_forward.masked_fill_(batch.masks, 99)
    Inpaint().loss(model := Grey(), batch)
    assert not (model.seen["frames"] * batch.masks).any()
    for name in ("flow_forward", "flow_backward"):
        wanted = torch.where(batch.masks & (not fill), 0.0, 3.0)
        assert torch.allclose(model.seen[name], wanted, atol=1e-3)


def test_validation_pastes_into_the_holes_and_averages_per_video(videos):
    val = loader_of("inpaint", videos, split="val", val=[videos], batch_size=3)
    masks = torch.cat([batch.masks[batch.counted] for batch in val])
    truth = np.concatenate([moving_frames(12), moving_frames(3, seed=1)])
    pasted = np.where(pictures(masks), 51, truth)
    scores = [psnr(*pair) for pair in zip(pasted, truth, strict=True)]
    figures = fl.Trainer(Grey(), val=val, device="cpu").evaluate()
    assert figures["samples"] == 2
    assert figures["psnr"] == pytest.approx((np.mean(scores[:12]) + np.mean(scores[12:])) / 2)

    with torch.no_grad():
        results = [result for batch in val for result in Inpaint().predict(Grey(), batch)]
    assert np.array_equal(np.concatenate([result["frames"] for result in results]), pasted)
    assert [at for result in results for at in result["frame_indices"]] == [*range(12), 0, 1, 2]


def test_a_bad_video_is_skipped_once_and_whole_on_any_number_of_ranks(videos, tmp_path):
    write_videos(tmp_path, 12, 3, 25)
    for name in ("2/00007.png", "2/00021.png", "3.mp4"):
        (tmp_path / name).write_bytes(b"broken")
    sound, damaged = (
        fl.Plan(task="inpaint", train=[videos], val=[at], stages=[{"steps": 1, "size": 24}])
        for at in (videos, tmp_path)
    )
    wanted, figures = (
        fl.Trainer(Grey(), val=fl.Loader(plan, split="val", workers=0), device="cpu").evaluate()
        for plan in (sound, damaged)
    )
    assert figures == pytest.approx(wanted | {"skipped": 2})
    ranks = [fl.Loader(damaged, split="val", workers=0, rank=r, world_size=5) for r in range(5)]
    assert sum(len(batch.ids) for rank in ranks for batch in rank) == 3 + 1 + 3
    assert sum(rank.skipped for rank in ranks) == 2


def test_a_model_of_the_wrong_shape_is_told_the_right_one(videos):
    model = Grey()
    model.forward = lambda frames, masks: frames[:, 0]
    with pytest.raises(
        fl.FeedlineError, match=r"as \[4, 5, 3, 48, 64\], but gave \[4, 3, 48, 64\]"
    ):
        Inpaint().loss(model, loader_of("inpaint", videos).batch(0))


def test_the_demo_holds_out_videos_of_both_its_sources(tmp_path):
    val = fl.Loader(write_demo("inpaint", tmp_path), split="val", workers=0)
    figures = fl.Trainer(Grey(), val=val, device="cpu").evaluate()
    assert (figures["films/samples"], figures["frames/samples"]) == (4, 2)


def test_the_baseline_learns(videos):
    torch.manual_seed(0)
    batch = loader_of("inpaint", videos, size=(19, 27), batch_size=2).batch(0)
    trainer = fl.Trainer(Inpainter(), [batch] * 20, task=Inpaint(), lr=5e-3, device="cpu")
    first, second = (trainer.train_epoch()["loss"] for _ in range(2))
    assert second < 0.9 * first
