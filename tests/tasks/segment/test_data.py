import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from tests.tasks.segment_files import COLOURS, NAMES, blocks, plan_of, write_pairs

CROP = {"random_crop": {"short_side": 80, "scale": [0.5, 2]}}
AFFINE = {"affine": {"degrees": 40, "scale": [0.6, 1.3]}}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The second numbers the classes in another way, and has masks of half the size."""
    root = tmp_path_factory.mktemp("pairs")
    return [write_pairs(root / "a"), write_pairs(root / "b", names=NAMES[::-1], mask_scale=2)]


def upside_down(record, rng):
    record.image, record.mask = record.image[::-1], record.mask[::-1]
    return record


def picture_alone(record, rng):
    record.image = record.image[:20]
    return record


def relabel(record, rng, value):
    record.mask = np.full(record.mask.shape, value)
    return record


def assert_matches(image, mask):
    """Wherever the picture has a plain colour. Grey is where no picture is."""
    pixels = image.movedim(0, -1).numpy()
    shown = np.full(mask.shape, 254, np.uint8)
    for label, colour in (*enumerate(COLOURS), (255, 114)):
        shown[(pixels == colour).all(2)] = label
    assert (shown != 254).mean() > 0.4
    np.testing.assert_array_equal(mask.numpy()[shown != 254], shown[shown != 254])


@pytest.mark.parametrize(
    "transforms",
    [
        ["letterbox"],
        ["random_resized_crop", "flip", "vflip"],
        [CROP, "rot90"],
        ["rot90", CROP],
        [CROP, AFFINE],
        ["random_resized_crop", AFFINE, AFFINE],
        ["mosaic"],
        ["center_crop", "vflip", "mosaic", AFFINE, "rot90"],
        [AFFINE, "mosaic", CROP],
        [CROP, "cutmix"],
        ["cutmix", AFFINE, "flip"],
        [CROP, f"{__name__}:upside_down", AFFINE, "cutmix"],
    ],
    ids=str,
)
def test_a_mask_matches_its_picture_through_any_transforms(sources, transforms):
    loader = fl.Loader(plan_of(sources, transforms, size=(96, 128)), workers=0)
    assert loader.classes == NAMES
    for step in range(4):
        batch = loader.batch(step)
        assert (batch.masks.dtype, batch.masks.shape) == (torch.uint8, (4, 96, 128))
        for pair in zip(batch.images, batch.masks, strict=True):
            assert_matches(*pair)


def test_a_batch_is_the_same_with_workers_ranks_and_the_cache(sources):
    plan = plan_of(sources, [CROP, "mosaic", AFFINE, "hsv", "cutmix", "rot90"])
    whole = [fl.Loader(plan, workers=0, cache=0).batch(step) for step in range(2)]
    for rank in range(2):
        with fl.Loader(plan, workers=1, cache="64MB", rank=rank, world_size=2) as loader:
            for ours, theirs in zip(loader, whole, strict=True):
                for name in ("images", "masks"):
                    assert getattr(ours, name).equal(getattr(theirs, name)[2 * rank :][:2])


def test_a_dropped_class_is_ignored_and_an_erased_patch_keeps_its_classes(sources):
    source = {"path": sources[0], "rename": {"red": None}}
    plain, dropped = (fl.Loader(plan_of(s), workers=0).batch(0) for s in (sources[0], source))
    assert dropped.masks.equal(plain.masks - 1)  # 0 wraps round to 255
    erased = plan_of(sources[0], ["resize", {"random_erase": {"p": 1}}])
    assert fl.Loader(erased, workers=0).batch(0).masks.equal(plain.masks)


def test_a_bad_mask_in_a_mosaic_is_blamed_on_its_own_record(tmp_path, caplog):
    file = write_pairs(tmp_path) / "train/masks/1.png"
    file.write_bytes(file.read_bytes()[:-40])
    source = {"path": tmp_path, "name": "x", "classes": dict(zip(NAMES, range(3), strict=True))}
    loader = fl.Loader(plan_of(source, ["mosaic"]), workers=0)
    assert loader.ids(0) == loader.batch(0).ids
    assert "x:train/images/1.png" not in loader.ids(0)
    assert [str(file) in line for line in caplog.messages if "Bad record" in line] == [True]


class Own:
    classes = NAMES

    def __init__(self, form, folder):
        self._form, self._folder = form, folder

    def __len__(self):
        return 4

    def __getitem__(self, index):
        mask = blocks(index)
        Image.fromarray(mask).save(file := f"{self._folder}/{index}.png")
        given = {
            "array": mask.astype(np.int64),
            "tensor": torch.from_numpy(mask)[None],
            "pillow": Image.fromarray(mask).convert("P"),
            "file": file,
            "smaller": cv2.resize(mask, (32, 24), interpolation=cv2.INTER_NEAREST),
            "turned": mask.T,
            "negative": mask.astype(int) - 100,
            "colour": COLOURS[mask],
            "unknown": mask + 3,
        }
        return COLOURS[mask], given[self._form]


def own_batch(form, folder):
    source = {"dataset": f"{__name__}:Own", "args": {"form": form, "folder": str(folder)}}
    return fl.Loader(plan_of(source, [CROP, "flip"]), workers=0).batch(0)


@pytest.mark.parametrize("form", ["array", "tensor", "pillow", "file", "smaller"])
def test_a_dataset_may_give_its_masks_in_any_usual_form(form, tmp_path):
    batch = own_batch(form, tmp_path)
    for pair in zip(batch.images, batch.masks, strict=True):
        assert_matches(*pair)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("turned", "may differ in size, but not in shape"),
        ("negative", "with 255 where there is none .it holds -"),
        ("colour", r"it is \[96, 128, 3\]"),
        ("unknown", "there is no class 3"),
    ],
)
def test_a_datasets_wrong_mask_is_explained(form, message, tmp_path):
    with pytest.raises(fl.FeedlineError, match=message):
        own_batch(form, tmp_path)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (f"{__name__}:picture_alone", "not in shape"),
        ({f"{__name__}:relabel": {"value": 7}}, "has label 7, of 3 classes"),
        ("mixup", "a pixel has one class; use cutmix"),
        ("windows", "may only end `val_transforms`"),
    ],
)
def test_a_transform_that_does_not_suit_masks_is_explained(sources, transform, message):
    with pytest.raises(fl.FeedlineError, match=message):
        fl.Loader(plan_of(sources, [transform]), workers=0).batch(0)


def test_sources_may_not_have_more_classes_together_than_a_mask_holds(sources):
    def many(path, word):
        return {"path": path, "classes": {f"{word}{n}": n for n in range(200)}}

    with pytest.raises(fl.FeedlineError, match="more than the 255 classes"):
        fl.Loader(plan_of(list(map(many, sources, "ab"))), workers=0)


def test_outlines_open_as_masks_when_the_task_asks(real_data):
    assert fl.open_source(real_data / "coco")[0].mask is None
    source = fl.open_source(real_data / "coco", task="segment")
    assert (source.classes[0], source[0].mask.shape) == ("background", source[0].image.shape[:2])


class Turned:
    """Its one photo is stored upside down, and so is the mask, which has no EXIF."""

    classes = NAMES

    def __init__(self, folder):
        self._files = {"image": f"{folder}/a.png", "mask": f"{folder}/a_mask.png"}
        (exif := Image.Exif())[0x0112] = 3
        Image.fromarray(COLOURS[blocks(0)]).save(self._files["image"], exif=exif)
        Image.fromarray(blocks(0)).save(self._files["mask"])

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self._files


def test_exif_turns_a_datasets_mask_file_with_its_image(tmp_path):
    source = {"dataset": f"{__name__}:Turned", "args": {"folder": str(tmp_path)}}
    batch = fl.Loader(plan_of(source, size=(96, 128)), workers=0).batch(0)
    assert_matches(batch.images[0], batch.masks[0])
    np.testing.assert_array_equal(batch.masks[0], blocks(0)[::-1, ::-1])


def test_a_turn_never_shrinks_a_crop_that_is_not_square(sources):
    loader = fl.Loader(plan_of(sources, ["random_crop", "rot90"], size=(32, 64)), workers=0)
    assert all((loader.batch(step).masks != 255).all() for step in range(4))
