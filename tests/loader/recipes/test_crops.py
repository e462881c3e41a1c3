"""Several crops of one picture."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import feedline as fl
from feedline.errors import FeedlineError
from feedline.loader.recipes.batch import take
from feedline.media import image
from tests.loader.tiny_plans import write_photos
from tests.tasks import value_sets
from tests.transforms.canvas import distance, photo

COLOURS = [{"color_jitter": {"hue": 0.1, "p": 0.8}}, "grayscale", "blur", "solarize"]
LARGE = {"random_resized_crop": {"scale": [0.4, 1]}}
SMALL = {"random_resized_crop": {"scale": [0.05, 0.4]}}
CROPS = {
    "global": {"count": 2, "size": 16, "transforms": [LARGE, "flip", *COLOURS]},
    "local": {"count": 3, "size": [6, 8], "transforms": [SMALL, "flip", *COLOURS]},
}


def plan_of(train, crops=CROPS, *later, **keys):
    stages = [{"epochs": 2, "crops": crops}, *later]
    return fl.Plan(**{"task": "classify", "batch_size": 4, "train": train, "stages": stages} | keys)


def first_batch(plan, **settings):
    return fl.Loader(plan, workers=0, cache=0, **settings).batch(0)


def samples(batches):
    """Each sample, as things that compare exactly."""
    return [
        (id_, batch.images[at].tolist(), {n: each[at].tolist() for n, each in batch.crops.items()})
        for batch in batches
        for at, id_ in enumerate(batch.ids)
    ]


def served(plan, **settings):
    with fl.Loader(plan, **settings) as loader:
        return samples(batch for _ in range(loader.epochs) for batch in loader)


def pixels_of(crop):
    return crop.permute(1, 2, 0).numpy()


def one_photo(folder, pixels, **options):
    (folder / "a").mkdir(parents=True)
    Image.fromarray(pixels).save(folder / "a/0.jpg", quality=95, **options)
    return folder


def invert(record, rng):
    record.image = 255 - record.image
    return record


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = write_photos(tmp_path_factory.mktemp("crops") / "photos", a=5, b=4)
    for number in range(2):  # large enough to be decoded at a reduced scale, and in part
        Image.fromarray(photo(300, 420, number)).save(folder / f"b/large{number}.jpg")
    Image.fromarray(photo()).save(folder / "a/plain.png")
    return folder


@pytest.fixture
def decodes(monkeypatch):
    """The scale and region of each."""
    calls, decode = [], image.decode_jpeg

    def noting(data, header, file, scale, region, entries):
        calls.append((scale, region))
        return decode(data, header, file, scale, region, entries)

    monkeypatch.setattr(image, "decode_jpeg", noting)
    return calls


def test_each_group_has_its_count_and_size_and_images_is_the_first_crop(photos):
    batch = first_batch(plan_of(photos))
    assert {name: (each.shape, each.dtype) for name, each in batch.crops.items()} == {
        "global": ((4, 2, 3, 16, 16), torch.uint8),
        "local": ((4, 3, 3, 6, 8), torch.uint8),
    }
    assert batch.images.equal(batch.crops["global"][:, 0])
    assert batch.labels.tolist() == [int(":b/" in id_) for id_ in batch.ids]
    assert len({crop.numpy().tobytes() for crop in batch.crops["local"].flatten(0, 1)}) == 12
    assert batch.crops["local"].flatten(0, 1).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("orientation", [1, 6, 7])
def test_each_crop_is_what_pillow_makes_of_the_photo(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    folder = one_photo(tmp_path, photo(320, 320), exif=exif)
    crops = {
        "whole": {"size": 12, "transforms": ["resize", {"flip": {"p": 1}}]},
        "middle": {"count": 2, "size": 32, "transforms": {"center_crop": {"fraction": 0.5}}},
    }
    batch = first_batch(plan_of(folder, crops, batch_size=1))
    upright = ImageOps.exif_transpose(Image.open(folder / "a/0.jpg"))
    whole = ImageOps.mirror(upright.resize((12, 12), Image.Resampling.BILINEAR))
    middle = upright.resize((32, 32), Image.Resampling.BILINEAR, (80, 80, 240, 240))
    assert distance(pixels_of(batch.crops["whole"][0, 0]), whole).mean() < 1
    for crop in batch.crops["middle"][0]:
        assert distance(pixels_of(crop), middle).mean() < 1.5


@pytest.mark.parametrize(
    ("transforms", "scale"),
    [
        (["resize"], 4),
        (["resize", f"{__name__}:invert", "flip"], 4),
        ([f"{__name__}:invert", "resize"], 1),
        (["resize", {"blur": {"p": 1}}, "affine"], 1),  # which is painted before all are drawn
    ],
)
def test_the_file_is_decoded_once_at_the_finest_scale_needed(tmp_path, decodes, transforms, scale):
    crops = {
        "small": {"count": 3, "size": 8, "transforms": "resize"},
        "large": {"count": 2, "size": 64, "transforms": transforms},
    }
    plan = plan_of(one_photo(tmp_path, photo(320, 320)), crops, batch_size=1)
    loader = fl.Loader(plan, workers=0, cache=0)
    decodes.clear()
    loader.batch(0)
    assert [found for found, _ in decodes] == [scale]


def test_a_known_file_is_decoded_only_where_the_crops_lie(tmp_path, decodes):
    crops = {"tiny": {"count": 2, "size": 8, "transforms": "random_crop"}}
    plan = plan_of(one_photo(tmp_path, photo(400, 400)), crops, batch_size=1)
    loader = fl.Loader(plan, workers=0, cache=0)
    assert samples([loader.batch(0)]) == samples([loader.batch(0)])
    x0, y0, x1, y1 = decodes[-1][1]
    assert (x1 - x0) * (y1 - y0) < 400 * 400


def test_crops_do_not_depend_on_workers_cache_or_ranks(photos):
    plan = plan_of(photos)
    reference = served(plan, workers=0, cache=0)
    assert served(plan, workers=2, cache="16MB") == reference
    assert served(plan, workers=0, cache="100KB") == reference
    ranks = [fl.Loader(plan, workers=0, rank=rank, world_size=3) for rank in range(3)]
    steps = range(ranks[0].steps)
    assert samples(each.batch(step) for step in steps for each in ranks) == reference


def test_a_bad_record_is_replaced_in_every_crop(tmp_path):
    folder = one_photo(tmp_path, np.full((40, 40, 3), 200, np.uint8))
    Image.fromarray(photo(200, 200)).save(bad := folder / "a/1.jpg")
    bad.write_bytes(bad.read_bytes()[:1500])
    batch = first_batch(plan_of(folder, {"one": {"count": 3, "size": 8}}, batch_size=2))
    assert batch.ids == [f"{folder.name}:a/0.jpg"] * 2
    assert distance(batch.crops["one"], 200).max() <= 1


def test_a_transform_of_the_users_changes_only_its_own_crop(photos):
    crops = {
        "inverted": {"count": 2, "size": 8, "transforms": ["resize", f"{__name__}:invert"]},
        "plain": {"size": 8, "transforms": "resize"},
    }
    batch = first_batch(plan_of(photos, crops))
    assert batch.crops["inverted"].equal(255 - batch.crops["plain"].expand(-1, 2, -1, -1, -1))


def test_a_part_of_a_batch_has_its_samples_crops(photos):
    batch = first_batch(plan_of(photos))
    assert samples([take(batch, slice(1, 3))]) == samples([batch])[1:3]
    assert batch.to("meta").crops["local"].is_meta


def test_stages_inherit_crops_until_one_ends_them(photos):
    crops = {"own": {"size": 6}, "usual": {"count": 2}}
    later = {"epochs": 1, "size": 12}, {"epochs": 1, "crops": {}}
    loader = fl.Loader(plan_of(photos, crops, *later, batch_size=12), workers=0, cache=0)
    batches = [loader.batch(step) for step in range(1, 4)]
    assert [{name: each.shape[-1] for name, each in b.crops.items()} for b in batches] == [
        {"own": 6, "usual": 224},
        {"own": 6, "usual": 12},
        {},
    ]
    assert [batch.images.shape[-1] for batch in batches] == [6, 6, 12]


@pytest.mark.filterwarnings("ignore:.*ALSO TRAINING FILES")
def test_a_group_may_have_several_scales(photos):
    size = {"min": 8, "max": 16, "step": 8, "every": 1}
    plan = plan_of(photos, {"one": {"count": 2, "size": size}}, batch_size=1, val=photos)
    loader = fl.Loader(plan, workers=0, cache=0)
    assert {loader.batch(step).crops["one"].shape[-1] for step in range(12)} == {8, 16}
    validation = fl.Loader(plan, split="val", workers=0, cache=0)
    assert len({batch.crops["one"].shape for batch in validation}) == 1


def test_validation_has_its_usual_images_and_the_same_crops_on_any_ranks(photos):
    plan = plan_of(photos, val=photos)
    whole = served(plan, split="val", workers=0, cache=0)
    usual = served(plan_of(photos, {}, val=photos, val_size=16), split="val", workers=0)
    assert [sample[:2] for sample in whole] == [sample[:2] for sample in usual]
    assert {np.shape(crops["local"]) for _, _, crops in whole} == {(3, 3, 6, 8)}
    ranks = (served(plan, split="val", workers=0, rank=rank, world_size=2) for rank in range(2))
    assert sorted(sample for rank in ranks for sample in rank) == sorted(whole)


@pytest.mark.parametrize("task", ["multilabel", "regress"])
def test_other_labels_of_the_whole_picture_come_as_without_crops(task):
    train = {"dataset": f"{value_sets.__name__}:lit"}
    batch, usual = (first_batch(plan_of(train, crops, task=task)) for crops in (CROPS, {}))
    assert batch.crops["local"].shape == (4, 3, 3, 6, 8)
    assert batch.targets.equal(usual.targets)


def test_a_state_fits_only_the_same_crops(photos):
    loader = fl.Loader(plan_of(photos), workers=0)
    loader.step = 2
    state = json.loads(json.dumps(loader.state_dict()))
    fl.Loader(plan_of(photos, CROPS, {"epochs": 1, "crops": {}}), workers=0).load_state_dict(state)
    more = CROPS | {"local": CROPS["local"] | {"count": 4}}
    for other in (more, dict(reversed(CROPS.items())), {}):
        with pytest.raises(FeedlineError, match=r"stages\[0\]\.crops was"):
            fl.Loader(plan_of(photos, other), workers=0).load_state_dict(state)


def test_a_dataset_without_a_plan_has_no_crops():
    with pytest.raises(FeedlineError, match="`crops` needs a plan"):
        fl.Loader([1, 2], stages=[{"epochs": 1, "crops": {"one": {}}}], workers=0)
