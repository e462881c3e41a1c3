"""Kinds of label that the user defines, and datasets whose items name their files."""

import ast
import json
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline.media import image
from tests.cli.running import feedline, write_plan

EXAMPLE = Path(__file__).parents[2] / "examples/locate_point.yaml"
OWN = """
from dataclasses import dataclass

import numpy as np
import torch

import feedline as fl


class Items(list):
    classes = ["a", "b"]


ITEMS = Items()


def items():
    return ITEMS


@dataclass
class Depth(fl.PixelTarget):
    fill = -1
    depth: np.ndarray


@dataclass
class Weight(fl.Target):
    weight: np.ndarray

    def blended(self, other, weight):
        return Weight((1 - weight) * self.weight + weight * other.weight)


@dataclass(kw_only=True, eq=False)
class Both(fl.Batch):
    depth: torch.Tensor
    weight: torch.Tensor


def task(*kinds, batch=Both):
    recipe = type("Recipe", (fl.ImageRecipe,), {"targets": kinds, "batch": batch})
    return type("Task", (fl.Task,), {"data": recipe()})


Depths, Weights, Two = task(Depth), task(Weight), task(Depth, Weight)
NoField = task(Weight, batch=fl.Batch)


class NoInstance(fl.Task):
    data = type(Depths.data)


def roll(record, rng):
    record.image, record.depth = (np.roll(each, 9, 1) for each in (record.image, record.depth))
    return record
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own_labels.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("own_labels")
    del sys.modules["own_labels"]


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    yield import_module("locate_point")
    del sys.modules["locate_point"]


def plan_keys(task, transforms=(), source=None, size=64):
    stage = {"steps": 20, "size": size, "transforms": list(transforms)}
    source = (source or {"dataset": "own_labels:items"}) | {"name": "own"}
    return {"task": task, "train": [source], "stages": [stage], "batch_size": 4}


def loader_of(*keys, workers=0, **more):
    return fl.Loader(fl.Plan(**plan_keys(*keys, **more)), workers=workers, cache=0)


def test_the_example_is_shown_checked_trained_measured_and_used(example):
    fewer = ["--set", "train.0.args.count=96", "--set", "val.0.args.count=8"]
    assert feedline("show", EXAMPLE, *fewer, "--out", "batch.png").status == 0
    assert (np.asarray(Image.open("batch.png"))[..., :3] == (255, 0, 0)).all(2).any()
    checked = feedline("check", EXAMPLE, *fewer, "--workers", 0, "--json")
    assert (checked.status, json.loads(checked.out)["findings"]) == (0, [])
    longer = ["--set", "stages.0.epochs=30", "--set", "val_every=30"]
    assert feedline("train", EXAMPLE, *fewer, *longer, "--workers", 0, "--out", "run").status == 0
    assert "What the model sees" in Path("run/report.html").read_text("utf-8")

    val = example.Rings("runs/rings", 8, 1)
    found = feedline("predict", "run", val.folder, "--trust-code", "--out", "pictures").lines
    errors = np.linalg.norm(np.subtract([each["point"] for each in found], val.points), axis=1)
    assert np.median(errors) < 20  # a ring is 64 pixels wide or more
    measured = json.loads(feedline("eval", "run", "--workers", 0, "--json").out)
    assert measured["error"] == pytest.approx(errors.mean(), abs=0.01)
    for each in found:
        drawn = Image.open(each["pictures"][0])
        red, green, _ = drawn.getpixel(tuple(map(int, each["point"])))
        assert drawn.size == Image.open(each["file"]).size
        assert red > green + 150


def test_the_examples_files_are_decoded_reduced_and_in_part_or_else_cached(example, monkeypatch):
    calls, decode = [], image.decode_jpeg

    def spy(data, header, file, scale, region, entries):
        calls.append((scale, region))
        return decode(data, header, file, scale, region, entries)

    def second_epoch(cache):
        with fl.Loader(plan, workers=0, cache=cache) as loader:
            loader.batch(0)
            calls.clear()
            return loader.batch(1).images.clone()

    monkeypatch.setattr(image, "decode_jpeg", spy)
    crop = "stages.0.transforms=[{center_crop: {fraction: 0.6}}]"
    plan = fl.Plan.load(EXAMPLE, ["train.0.args.count=16", "val=[]", crop])
    uncached = second_epoch(0)
    assert len(calls) == 16
    assert all(scale > 1 and region is not None for scale, region in calls)
    assert second_epoch("64MB").equal(uncached)
    assert not calls


def test_the_examples_data_may_be_drawn_by_several_at_once(example):
    with ThreadPoolExecutor(3) as pool:
        sets = list(pool.map(lambda _: example.Rings("rings", 6, 0), range(3)))
    assert sets[0].points == sets[1].points == sets[2].points
    assert [len(list(folder.iterdir())) for folder in Path("rings").iterdir()] == [7]


def test_the_example_is_short_and_uses_only_public_names():
    text = EXAMPLE.with_suffix(".py").read_text("utf-8")
    nodes = list(ast.walk(ast.parse(text)))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    assert [name for name in imported if name.startswith("feedline")] == ["feedline"]
    used = [node for node in nodes if isinstance(node, ast.Attribute)]
    assert {node.attr for node in used if ast.unparse(node.value) == "fl"} <= set(fl.__all__)
    assert {node.attr for node in used if node.attr.startswith("_")} <= {"__init__"}
    assert text.count("\n") < 150


CROP = {"random_resized_crop": {"scale": [0.3, 0.8]}}


@pytest.mark.parametrize(
    "transforms",
    [
        [CROP, "affine"],
        [CROP, "mosaic", "affine", "cutmix", "own_labels:roll", "rot90"],
        ["own_labels:roll", CROP, "affine", "mosaic", "vflip", "cutmix", "affine"],
    ],
)
def test_a_depth_map_stays_on_the_picture_that_is_painted_from_it(own, transforms):
    rng = np.random.default_rng(0)
    for _ in range(6):
        depth = rng.integers(1, 256, (3, 4)).repeat(20, 0).repeat(20, 1)  # at half the resolution
        red = depth.repeat(2, 0).repeat(2, 1).astype(np.uint8)
        own.ITEMS.append({"image": np.dstack([red, 0 * red, 0 * red]), "depth": depth / 8})
    loader = loader_of("own_labels:Depths", transforms, size=128)
    batches = [loader.batch(step) for step in range(3)]
    depth = torch.cat([batch.depth for batch in batches])
    red = torch.cat([batch.images[:, 0] for batch in batches])
    highest, lowest = (torch.max_pool2d(each, 7, 1, 3) for each in (depth, -depth))
    flat = highest == -lowest  # the picture is blended at edges, and the depth is not
    wrong = (torch.where(depth == -1, 114, depth * 8) - red).abs() > 2
    assert flat.float().mean() > 0.3
    assert (depth[flat] == -1).any()
    assert wrong[flat].float().mean() < 0.001


def test_a_pixel_target_may_have_channels(own):
    depth = np.random.default_rng(0).random((64, 64, 5), np.float32)
    own.ITEMS.append({"image": np.zeros((64, 64), np.uint8), "depth": depth})
    batch = loader_of("own_labels:Depths", [{"flip": {"p": 1}}]).batch(0)
    np.testing.assert_array_equal(batch.depth[0], depth[:, ::-1])
    turned = loader_of("own_labels:Depths", ["affine"]).batch(0).depth
    assert np.isin(turned, [*depth.ravel(), -1]).all()


@pytest.mark.parametrize(
    ("task", "allowed"), [("Depths", {"mosaic", "cutmix"}), ("Weights", {"mixup"}), ("Two", set())]
)
def test_a_mix_is_offered_only_where_all_targets_follow_it(own, task, allowed):
    for mix in allowed:
        assert fl.Plan(**plan_keys(f"own_labels:{task}", [mix])).stages
    for mix in {"mosaic", "mixup", "cutmix"} - allowed:
        with pytest.raises(fl.FeedlineError, match=mix):
            fl.Plan(**plan_keys(f"own_labels:{task}", [mix]))


def test_a_target_is_blended_as_its_picture_is(own):
    own.ITEMS += [(np.full((8, 8), level, np.uint8), level) for level in (0, 80, 160, 240)]
    batch = loader_of("own_labels:Weights", [{"mixup": {"alpha": 4}}]).batch(0)
    np.testing.assert_allclose(batch.images[:, 0, 4, 4], batch.weight, atol=1)
    assert (batch.weight % 80).any()


@pytest.mark.parametrize(
    ("task", "labels", "message"),
    [
        (
            "Weights",
            [{"wieght": 1}],
            r"""Item 0 of "own_labels:items" needs "weight" \(it has no""",
        ),
        ("Weights", [{"weight": None}], "it is None"),
        ("Weights", [{"weight": "heavy"}], 'needs "weight".*heavy'),
        ("Weights", [{"weight": [1]}, {"weight": [1, 2]}], "override Weight.collate"),
        ("Depths", [{"depth": [1, 2]}], r"it is \[2\], not \[H, W\]"),
        ("Depths", [{"depth": np.ones((40, 20))}], "may differ in size, but not in shape"),
        ("NoField", [{"weight": 1}], "Batch has no field `weight`"),
        ("NoInstance", [{}], "an instance of a subclass of feedline.ImageRecipe"),
    ],
)
def test_usual_mistakes_are_explained(own, task, labels, message):
    own.ITEMS += [{"image": np.zeros((20, 40), np.uint8)} | each for each in labels]
    with pytest.raises(fl.FeedlineError, match=message):
        loader_of(f"own_labels:{task}").batch(0)


def test_a_path_is_refused_for_labels_that_no_layout_holds(own):
    with pytest.raises(fl.FeedlineError, match="In place of `path`, give `dataset"):
        loader_of("own_labels:Depths", source={"path": "."}).batch(0)


def test_a_recipe_with_unusable_targets_is_refused_where_it_is_defined(own):
    class Undecorated(fl.Target):
        point: np.ndarray

    @dataclass
    class Clashing(fl.Target):
        step: int

    for targets, message in [
        (own.Depth, "must be a tuple"),
        ((own.Weight(1),), "must be a tuple"),
        ((Undecorated,), "Undecorated must be a `@dataclass`"),
        ((Clashing,), '"step" is in use'),
        ((own.Depth, own.Depth), '"depth" is in use'),
    ]:
        with pytest.raises(fl.FeedlineError, match=message):
            type("Recipe", (fl.ImageRecipe,), {"targets": targets})


def write_photos(count=8):
    """As class folders, and in the order of those."""
    rng, files = np.random.default_rng(0), []
    for number in range(count):
        files.append(Path("photos", "ab"[2 * number // count], f"{number}.jpg"))
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        small = Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8))
        small.resize((400, 300)).save(files[-1])
    return files


def cut_short(file):
    """Its header stays whole, so that the fault shows only once it is painted."""
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


@pytest.mark.parametrize("with_bad_file", [False, True])
def test_items_with_paths_give_the_bytes_of_class_folders(own, with_bad_file):
    files = write_photos()
    own.ITEMS += [(file, "ab".index(file.parent.name)) for file in files]
    if with_bad_file:
        cut_short(files[2])
    transforms = ["random_resized_crop", "flip", "cutmix"]
    items = loader_of("classify", transforms)
    folders = loader_of("classify", transforms, {"path": "photos"})
    for step in range(4):
        ids, ours, theirs = items.ids(step), items.batch(step), folders.batch(step)
        assert ours.images.equal(theirs.images)
        assert ours.targets.equal(theirs.targets)
        assert ours.ids == ids == [f"own:{Path(id_).stem}" for id_ in theirs.ids]


def test_a_bad_file_in_a_mosaic_is_blamed_alone_and_replaced(own, caplog):
    files = write_photos()
    own.ITEMS += [{"image": f, "depth": np.full((3, 4), n)} for n, f in enumerate(files)]
    cut_short(files[2])
    with caplog.at_level(logging.WARNING, "feedline"):
        batches = list(loader_of("own_labels:Depths", ["mosaic"]))
    shown = torch.cat([batch.depth for batch in batches]).unique().tolist()
    assert shown == [-1, 0, 1, 3, 4, 5, 6, 7]
    assert "own:2" not in [id_ for batch in batches for id_ in batch.ids]
    (warning,) = [message for message in caplog.messages if ".jpg" in message]
    assert "2.jpg" in warning


def test_an_item_with_a_bad_mask_file_is_replaced_also_if_it_is_the_first(own):
    for number, file in enumerate(write_photos()):
        Image.new("L", (40, 30), number % 2).save(file.with_suffix(".png"))
        own.ITEMS.append({"image": file, "mask": file.with_suffix(".png")})
    own.ITEMS[0]["mask"].write_bytes(b"no picture")
    loader = loader_of("segment", ["resize"])
    for step in range(2):
        ids, batch = loader.ids(step), loader.batch(step)
        assert ids == batch.ids
        assert "own:0" not in ids
        assert batch.masks[:, 9, 9].tolist() == [int(id_[-1]) % 2 for id_ in ids]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_key_that_the_task_does_not_use_gets_one_warning(own, caplog, workers):
    own.ITEMS += [{"image": file, "label": 0, "depth": 1} for file in write_photos()]
    with (
        caplog.at_level(logging.WARNING, "feedline"),
        loader_of("classify", workers=workers) as ours,
    ):
        assert len(list(ours) + list(ours)) == 4
    assert sum('"depth", which the task does not use' in each for each in caplog.messages) == 1


def test_check_tells_of_a_key_that_the_task_does_not_use(own):
    own.ITEMS += [{"image": file, "label": 0, "depth": 1} for file in write_photos()]
    plan = write_plan(Path("plan.yaml"), **plan_keys("classify"), model="test_resnet")
    findings = json.loads(feedline("check", plan, "--workers", 0, "--json").out)["findings"]
    assert [each["level"] for each in findings if '"depth"' in each["message"]] == ["warning"]
