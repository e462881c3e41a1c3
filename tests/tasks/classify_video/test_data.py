from collections import Counter

import numpy as np
import pytest
import torch

import feedline as fl
from tests.tasks.sequence_plans import loader_of, pictures
from tests.tasks.video_sets import CLASSES, marked, write_classes

CLIP = {"clip": {"frames": 4, "stride": 2}}


@pytest.fixture(scope="module")
def sports(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "sports"
    return root, write_classes(root)


def loader(source, transforms=(CLIP,), **keys):
    return loader_of("classify_video", source, list(transforms), (24, 32), **keys)


class Clips:
    classes, targets = CLASSES, (0, 1, 2, 1)

    def __init__(self, root):
        self.items = [
            (f"{root}/jump/0.mkv", 0),
            {"video": f"{root}/run/1", "label": 1},
            (marked(2, 2, 9), 2),
            (torch.from_numpy(marked(1, 3, 9)).permute(0, 3, 1, 2), 1),
        ]

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.items[index]


def floats(root):
    clips = Clips(root)
    clips.items = [(marked(0, 0, 9) / 255, 0)] * 4
    return clips


def reversed_and_relabelled(record, rng):
    record.frames, record.label = record.frames[::-1], 2 - record.label
    return record


def test_a_batch_has_the_frames_and_the_class_that_it_names(sports):
    root, videos = sports
    batch = loader(root, batch_size=9).batch(0)
    assert batch.images.shape == (9, 4, 3, 24, 32)
    assert sorted(batch.ids) == [f"sports:{id_}" for id_ in videos]
    for at, id_ in enumerate(batch.ids):
        frames = videos[name := id_.partition(":")[2]]
        assert np.array_equal(pictures(batch.images[at]), frames[batch.frame_indices[at].numpy()])
        assert CLASSES[batch.labels[at]] == name.partition("/")[0]


@pytest.mark.parametrize("mix", [{"mixup": {"alpha": 2}}, "cutmix"])
def test_mixed_targets_are_the_shares_of_the_pixels_in_every_frame(sports, mix):
    batch = loader(sports[0], [CLIP, "flip", mix], batch_size=16).batch(0)
    reds = batch.images[:, :, 0].float().mean((2, 3))
    wanted = batch.targets @ torch.tensor([0.0, 100, 200])
    assert torch.allclose(reds, wanted[:, None].expand_as(reds), atol=0.51)
    assert (batch.targets.amax(1) < 0.9).any()


def test_a_bad_frame_is_laid_to_its_own_video_in_a_mixup(tmp_path):
    write_classes(tmp_path)
    (tmp_path / "run/1/00001.png").write_bytes(b"broken")
    with loader(tmp_path, [CLIP, "mixup"], batch_size=18) as batches:
        counts = Counter(id_.partition(":")[2] for id_ in batches.batch(0).ids)
    assert "run/1" not in counts
    assert len(counts) == 8
    assert min(counts.values()) == 2


def test_holdout_and_balance_go_by_class(sports, tmp_path):
    [held] = loader({"path": sports[0], "holdout": 3}, split="val", batch_size=9)
    assert sorted(held.labels.tolist()) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    source = {"path": sports[0], "rename": {"sit": "run"}, "balance": 1}
    assert loader(source, batch_size=24).batch(0).labels.bincount().tolist() == [12, 12]


def test_a_transform_of_the_users_gets_frames_and_label(sports):
    plain = loader(sports[0]).batch(0)
    batch = loader(sports[0], [CLIP, f"{__name__}:reversed_and_relabelled"]).batch(0)
    assert torch.equal(batch.images, plain.images.flip(1))
    assert torch.equal(batch.labels, 2 - plain.labels)


def test_a_dataset_gives_paths_or_frames(sports):
    source = {"dataset": f"{__name__}:Clips", "args": {"root": str(sports[0])}}
    batch = loader(source).batch(0)
    reds, greens, blues = batch.images[..., 0, 0].long().unbind(2)
    assert torch.equal(reds[:, 0], 100 * batch.labels)
    assert greens[:, 0].tolist() == [20 * int(id_[-1]) for id_ in batch.ids]
    assert torch.equal(blues, 8 * batch.frame_indices)
    with pytest.raises(fl.FeedlineError, match=r"has a video of float64 \[9, 24, 32, 3\]"):
        loader(source | {"dataset": f"{__name__}:floats"}).batch(0)
