"""The first four promises, for a plan of two sources and two stages of every task."""

from collections import Counter
from dataclasses import fields

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline.loader.recipes.batch import take
from feedline.models.build import build_model
from feedline.models.inpainter import Inpainter
from feedline.models.plane_sweep import PlaneSweep
from feedline.models.pooled_frames import PooledFrames
from feedline.models.yolox import build_yolox
from feedline.plan.training import ModelKeys
from feedline.training.task import new_task
from tests.media.video_files import moving_frames, write_video
from tests.sources.scene_files import make_scene, write_lyra, write_nerf
from tests.sources.still_files import voc_xml
from tests.tasks.object_files import POINTS, write_marked, write_outlined
from tests.tasks.rcnn_plans import KINDS, TINY
from tests.tasks.sequence_plans import write_flow, write_videos
from tests.tasks.video_sets import write_clip

RECORDS = 5  # in each source, of which two are held out
STEPS = 8


def _photo(file, seed):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(moving_frames(1, 100, 140, seed)[0]).save(file)


def classify(root):
    for n in range(2 * RECORDS):
        _photo(root / "ab"[n % 2] / ("cat" if n < 5 else "dog") / f"{n}.jpg", n)
    return {}, ["random_resized_crop", "flip", "color_jitter", "mixup", "random_erase"]


def detect(root):
    for n in range(2 * RECORDS):
        _photo(root / "ab"[n % 2] / f"{n}.jpg", n)
        boxes = ("cat", 10 + n, 10, 70, 60), ("dog", 60, 30 + n, 130, 90)
        xml = voc_xml(*boxes, size=(140, 100), filename=f"{n}.jpg")
        (root / "ab"[n % 2] / f"{n}.xml").write_text(xml)
    return {}, ["mosaic", "affine", "mixup", "hsv", "flip"]


def instances(root):
    write_outlined(root / "a", "coco", RECORDS)
    write_outlined(root / "b", "yolo", RECORDS)
    return {}, ["mosaic", "affine", "mixup", "hsv", "flip"]


def pose(root):
    write_marked(root / "a", "coco", count=RECORDS)
    write_marked(root / "b", "labelme", count=RECORDS)
    return {"sigmas": 0.1}, ["mosaic", "affine", "mixup", "hsv", "flip"]


def classify_video(root):
    for n in range(2 * RECORDS):
        place = root / "ab"[n % 2] / ("cat" if n < 5 else "dog") / f"{n}{'' if n % 3 else '.mkv'}"
        write_clip(place, moving_frames(2 + n, 96, 128, n))
    clip = {"clip": {"frames": 3, "stride": 2}}
    return {}, [clip, "random_resized_crop", "flip", "color_jitter", "mixup", "cutmix"]


def inpaint(root):
    write_videos(root / "b", 9, 2, 7, 11, 6)
    for n in range(RECORDS):
        write_video(root / "a" / f"{n}.mp4", moving_frames(7 + n, 96, 128, n), options={"g": "4"})
        fields = np.random.default_rng(n).normal(size=(2, 6 + n, 12, 16, 2))
        write_flow(root / "flow", str(n), *fields)
    clip = {"clip": {"frames": 3, "sampling": "random"}}
    return {"flow": root / "flow"}, [clip, "random_resized_crop", "affine", "flip", "hsv", "holes"]


def views(root):
    for n in range(RECORDS):
        scene = make_scene(6, seed=n)
        write_lyra(root / "a", scene._replace(depth=1.0 + scene.frames[..., 0]), str(n))
        write_nerf(root / "b", make_scene(5, seed=9 + n), str(n))
    return {"gap": [2, 4]}, ["views", "random_resized_crop", "color_jitter"]


def _rcnn(task, classes, **args):
    keys = ModelKeys(name=f"torchvision/{KINDS[task]}", args=TINY | args)
    return build_model(keys, task, classes).model


MODELS = {
    "classify": lambda: torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 2)),
    "detect": lambda: build_yolox("yolox-nano", num_classes=2, pretrained=False),
    "instances": lambda: _rcnn("instances", 3),
    "pose": lambda: _rcnn("pose", 1, skeleton={"names": POINTS, "edges": []}),
    "classify_video": lambda: PooledFrames(MODELS["classify"]()),
    "inpaint": Inpainter,
    "views": PlaneSweep,
}


@pytest.fixture(
    scope="module", params=[classify, classify_video, detect, instances, pose, inpaint, views]
)
def keys(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    options, transforms = request.param(root)
    return {
        "task": request.param.__name__,
        "batch_size": 5,
        "train": [
            {"path": root / "a", "holdout": 2, **options},
            {"path": root / "b", "holdout": 2, "repeat": 2},
        ],
        "stages": [
            {"steps": 5, "size": 64, "transforms": transforms},
            {"steps": STEPS - 5, "size": 32, "transforms": ["resize"], "mix": {"a": 3, "b": 1}},
        ],
    }


@pytest.fixture(scope="module")
def plan(keys):
    return fl.Plan(**keys)


@pytest.fixture(scope="module")
def reference(plan):
    return run(fl.Loader(plan, workers=0, cache=0))


def samples(batch):
    """Each sample's own fields, as things that compare exactly."""

    def exact(value):
        if isinstance(value, torch.Tensor):
            return value.shape, value.dtype, value.numpy().tobytes()
        return [exact(each) for each in value] if isinstance(value, list) else value

    names = [field.name for field in fields(batch) if field.name != "originals"]
    singles = (take(batch, slice(at, at + 1)) for at in range(len(batch.ids)))
    return [{name: exact(getattr(single, name)) for name in names} for single in singles]


def run(loader):
    with loader:
        return [samples(batch) for _ in range(loader.epoch, loader.epochs) for batch in loader]


def test_batches_do_not_depend_on_the_workers(plan, reference):
    assert len(reference) == STEPS
    assert run(fl.Loader(plan, workers=2, cache="16MB")) == reference


@pytest.mark.parametrize("cache", ["100KB", "16MB"])
def test_batches_do_not_depend_on_the_cache(plan, reference, cache):
    with fl.Loader(plan, workers=0, cache=cache) as loader:
        for step in (*range(STEPS), *reversed(range(STEPS))):
            assert samples(loader.batch(step)) == reference[step]


def test_ranks_share_out_the_same_batches(plan, reference):
    ranks = [run(fl.Loader(plan, workers=0, cache=0, rank=r, world_size=3)) for r in range(3)]
    assert [[*a, *b, *c] for a, b, c in zip(*ranks, strict=True)] == reference


def test_a_resumed_loader_goes_on_with_the_same_batches(plan, reference):
    stopped, resumed = (fl.Loader(plan, workers=0, cache=0) for _ in range(2))
    stopped.step = 3
    resumed.load_state_dict(stopped.state_dict())
    assert run(resumed) == reference[3:]


def test_no_record_is_dropped_or_favoured(plan, reference):
    loader, served = fl.Loader(plan, workers=0, cache=0), Counter()
    for step, batch in enumerate(reference):
        assert loader.ids(step) == [sample["ids"][0] for sample in batch]
        served.update(loader.ids(step))
        for source in "ab":
            counts = [count for name, count in served.items() if name.startswith(source)]
            counts += [0] * (RECORDS - 2 - len(counts))
            assert len(counts) == RECORDS - 2
            assert max(counts) - min(counts) <= 1


def test_a_distant_step_is_reached_without_those_before_it(keys):
    plan = fl.Plan(**keys | {"stages": [keys["stages"][0] | {"steps": 10**12}]})
    with fl.Loader(plan, workers=0, cache=0) as loader:
        loader.step = 10**11
        assert samples(next(iter(loader))) == samples(loader.batch(10**11))


def test_evaluation_counts_each_record_once_on_any_number_of_ranks(plan):
    torch.manual_seed(0)
    task, model = new_task(plan.task), MODELS[plan.task]().eval()
    task.classes = fl.Loader(plan, workers=0).classes

    def evaluate(ranks):
        loaders = [
            fl.Loader(plan, split="val", workers=0, cache=0, rank=rank, world_size=ranks)
            for rank in range(ranks)
        ]
        batches = [batch for loader in loaders for batch in loader]
        with torch.no_grad():
            figures = task.summarise([task.observe(model, batch) for batch in batches]).figures
        return Counter(name for batch in batches for name in batch.ids), figures

    ids, figures = evaluate(1)
    assert len(ids) == figures.get("samples", ids.total()) == 4
    for ranks in (2, 7):
        assert evaluate(ranks) == (ids, pytest.approx(figures, rel=1e-4))
