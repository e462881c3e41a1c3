import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps

from feedline.errors import BadRecordError, FeedlineError
from feedline.media import class_mask, png
from feedline.media.cache import PixelCache
from feedline.plan.source import SourceKeys
from feedline.sources.recognition import find_layout, open_source
from feedline.system.memory import SharedBlock
from feedline.system.yamlfile import parse_yaml
from tests.sources.still_files import jpeg, notes_of, settle, voc_xml, write

LABELS = np.zeros((50, 100), np.uint8)
LABELS[:, 55:], LABELS[:21, :30] = 1, 2
COLOURS = np.array([[10, 200, 30], [200, 0, 0], [0, 0, 250]], np.uint8)
BY_COLOUR = {"grass": "#0AC81E", "roof": "#c80000", "water": "#0000FA"}


def saved(pixels, palette=None, format="PNG", **options):
    picture, stream = Image.fromarray(pixels), io.BytesIO()
    if palette is not None:
        picture.putpalette(palette.tobytes())
    picture.save(stream, format, **options)
    return stream.getvalue()


MASK = saved(LABELS)


def pairs(root, *masks, more=None):
    files = {f"images/{n}.jpg": None for n in range(len(masks))}
    return write(root, files | {f"masks/{n}.png": m for n, m in enumerate(masks)} | (more or {}))


def as_masks(path, split=None, **options):
    return open_source(path, split, kind="masks", **options)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("{}.jpg", "{}_mask.png"),
        ("train/{}_sat.jpg", "train/{}_mask.png"),
        ("benign/{}.png", "benign/{}_mask.png"),
        ("train/{}.png", "train_labels/{}_L.png"),
        ("train/{}.png", "trainannot/{}.png"),
        ("train_images/{}.jpg", "train_masks/{}_x.png"),
        ("img_dir/train/{}.jpg", "ann_dir/train/{}.png"),
        ("Tile {}/images/a.jpg", "Tile {}/masks/a.png"),
        ("images/img_{}.jpg", "masks/mask_{}.png"),
        ("originals/{}.jpg", "masks/{}.png"),
        ("leftImg8bit/train/ulm/u_{}_leftImg8bit.png", "gtFine/train/ulm/u_{}_gtFine_labelIds.png"),
        ("VOC2012/JPEGImages/{}.jpg", "VOC2012/SegmentationClass/{}.png"),
    ],
)
def test_each_image_gets_its_own_mask(tmp_path, image, mask):
    for n in (1, 2, 12):
        files = {image.format(n): None, mask.format(n): saved(LABELS * n)}
        write(tmp_path, {mask.format(n).replace("labelIds", "color"): MASK} | files)
    found = {record.id: record.mask.max() for record in open_source(tmp_path)}
    assert found == {image.format(n): 2 * n for n in (1, 2, 12)}


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        (["mask/1.jpg", "no_mask/1.jpg"], "labels"),
        (["mask/1.png", "nomask/1.png"], "labels"),
        (["train/face/1.jpg", "train/face_mask/1.jpg"], "labels"),
        (["cat/1.jpg", "cat/1.png", "mask/2.jpg"], "labels"),
        (["JPEGImages/480p/bear/0.jpg", "Annotations/480p/bear/0.png"], "videos"),
    ],
)
def test_other_data_is_not_taken_for_masks(tmp_path, files, kind):
    assert find_layout(write(tmp_path, files)).kind == kind


def test_a_table_of_classes_wins_over_masks_and_one_of_colours_does_not(tmp_path):
    write(tmp_path, {"images/a.jpg": None, "masks/a.png": MASK})
    assert find_layout(write(tmp_path, {"t.csv": "name,r,g,b\nsky,1,2,3"})).kind == "masks"
    assert find_layout(write(tmp_path, {"t.csv": "file,label\na.jpg,cat"})).kind == "labels"


def test_voc_has_boxes_unless_masks_are_asked_for_and_has_lists_for_each(tmp_path):
    files = {f"JPEGImages/{n}.jpg": None for n in "abc"}
    files |= {f"Segmentation{kind}/{n}.png": MASK for n in "ab" for kind in ("Class", "Object")}
    files |= {"ImageSets/Segmentation/train.txt": "a\n", "ImageSets/Segmentation/val.txt": "b\n"}
    write(tmp_path, files | {"ImageSets/Main/train.txt": "c\n"})
    assert list(open_source(tmp_path, format="voc").ids) == ["JPEGImages/a.jpg"]
    write(tmp_path, {"Annotations/c.xml": voc_xml(("cat", 1, 1, 5, 5))})
    assert open_source(tmp_path).kind == "boxes"
    assert list(as_masks(tmp_path, "val").ids) == ["JPEGImages/b.jpg"]


def test_several_masks_for_an_image_are_refused_until_one_is_chosen(tmp_path):
    write(tmp_path, {"images/a.jpg": None, "gt/a_x.png": MASK, "gt/a_y.png": saved(LABELS * 2)})
    with pytest.raises(FeedlineError, match=r"several kinds.*masks: FOLDER/\*_y"):
        as_masks(tmp_path)
    assert as_masks(tmp_path, masks=tmp_path / "gt/*_y.*")[0].mask.max() == 4
    pairs(tmp_path / "two", MASK, more={"labels/0.png": MASK})
    with pytest.raises(FeedlineError, match="fits several masks"):
        as_masks(tmp_path / "two")


def test_named_folders_keep_their_splits_apart(tmp_path):
    for split in ("train", "val"):
        write(tmp_path, {f"x/{split}/a.jpg": None, f"y/{split}/a.png": MASK})
    whole = {"images": tmp_path / "x", "masks": tmp_path / "y"}
    assert list(open_source(tmp_path, "val", **whole).ids) == ["x/val/a.jpg"]
    one = {key: folder / "train" for key, folder in whole.items()}
    assert list(open_source(tmp_path, **one).ids) == ["x/train/a.jpg"]
    with pytest.raises(FeedlineError, match="a source of its own under `val:`"):
        open_source(tmp_path, "val", **one)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("mask", "classes"),
    [
        (MASK, None),
        (saved(LABELS, COLOURS), None),
        (saved(np.dstack([LABELS] * 3)), None),
        (saved(LABELS.astype(np.uint16)), None),
        (saved(LABELS.astype(np.uint16) * 1000), {"a": 0, "b": 1000, "c": [2000, 7]}),
        (saved(COLOURS[LABELS]), BY_COLOUR),
        (saved(2 - LABELS, COLOURS[::-1]), BY_COLOUR),
        (saved(np.dstack([COLOURS[LABELS], LABELS * 0 + 255])), BY_COLOUR),
        (saved(COLOURS[LABELS], format="BMP"), BY_COLOUR),
        (saved(LABELS * 100, format="JPEG", quality=90), {"a": 0, "b": 100, "c": 200}),
    ],
    ids=range(10),
)
def test_every_kind_of_file_gives_the_classes(tmp_path, monkeypatch, mask, classes, compiled):
    if not compiled:
        monkeypatch.setattr(png, "_compiled", None)
    source = as_masks(pairs(tmp_path, mask), classes=classes)
    assert list(source.classes) == list(classes or "012")
    assert source[0].mask.dtype == np.uint8
    assert np.array_equal(source[0].mask, LABELS)


@pytest.mark.parametrize("classes", [None, ["sea", "ship"]])
@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_black_and_white_masks_have_two_classes(tmp_path, format, classes):
    white = np.uint8(255) * (LABELS > 0)
    masks = saved(white, format=format), saved(LABELS > 0), saved(white * 0, format=format)
    source = as_masks(pairs(tmp_path, *masks), classes=classes)
    assert source.classes == (classes or ["background", "foreground"])
    assert np.array_equal([r.mask for r in source], [LABELS > 0, LABELS > 0, LABELS * 0])


def test_a_value_means_the_same_in_training_and_validation(tmp_path):
    pairs(tmp_path / "train", MASK)
    pairs(tmp_path / "val", saved(np.uint8(255) * (LABELS > 0)))
    val = open_source(tmp_path, "val")
    assert val.classes == open_source(tmp_path).classes == ["0", "1", "2"]
    assert np.unique(val[0].mask).tolist() == [0, 255]
    assert list(val.labels_in_use()) == [0]


@pytest.mark.parametrize(
    ("masks", "reason"),
    [
        ([saved(COLOURS[LABELS])], "are in colour"),
        ([saved(LABELS, COLOURS), saved(2 - LABELS, COLOURS[::-1])], "palettes that differ"),
        ([saved(LABELS.astype(np.uint16) * 1000)], "outside 0 to 255"),
        ([saved(LABELS * 100, format="JPEG", quality=90)], "are JPEGs"),
    ],
    ids=range(4),
)
def test_unclear_masks_are_refused_with_a_mapping_that_works(tmp_path, masks, reason):
    with pytest.raises(FeedlineError, match=reason) as error:
        open_source(pairs(tmp_path, *masks))
    keys = parse_yaml(str(error.value).splitlines()[-1], "")
    assert keys["classes"] == find_layout(tmp_path).needed_options(tmp_path, None)["classes"][0]
    for record in open_source(tmp_path, **keys):
        assert np.array_equal(record.mask, np.array([1, 0, 2])[LABELS])  # most frequent first


def test_a_jpeg_of_class_numbers_is_refused(tmp_path):
    source = as_masks(pairs(tmp_path, saved(LABELS, format="JPEG")), classes={"a": 0, "b": 1})
    with pytest.raises(BadRecordError, match="use PNG masks"):
        source[0].stored_mask.read(None)


def test_a_proposal_takes_agreeing_names_and_leaves_out_traces(tmp_path):
    colours = COLOURS[LABELS]
    colours[:10, 55], colours[-2:, :2] = (99, 99, 9), 0
    table = "name,r,g,b\ngrass,10,200,30\nroof,200,0,0\nwater,0,0,250\n"
    pairs(tmp_path, saved(colours), more={"class_dict.csv": table})
    mapping, comment = find_layout(tmp_path).needed_options(tmp_path, None)["classes"]
    assert mapping == {name: colour.upper() for name, colour in BY_COLOUR.items()}
    assert "black, stray shades (0.2% of pixels)" in comment


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("classes.txt", "grass\nroof\nwater 2\n"),
        ("labels.txt", "__ignore__\ngrass\nroof\nwater 2\n"),
        ("masks/_classes.csv", "Pixel Value, Class\n2, water 2\n0, grass\n1, roof\n"),
        ("labelmap.txt", "# label:rgb\nroof:200,0,0::\ngrass:10,200,30::\nwater 2:0,0,250::\n"),
        ("classes.csv", "sep=;\nname;id;note\nroof;1.0;x\ngrass;0;\nwater 2;2;\n"),
        ("class_dict.csv", "b,g,r,name\n0,0,200,roof\n30,200,10,grass\n250,0,0,water 2\n"),
        ("id2label.json", json.dumps({1: "roof", 0: "grass", 2: "water 2"})),
        ("classes.json", json.dumps({"roof": 1, "grass": 0, "water 2": 2})),
    ],
)
def test_names_come_from_a_file(tmp_path, file, text):
    source = open_source(pairs(tmp_path, saved(LABELS, COLOURS), more={file: text}))
    assert source.classes == ["grass", "roof", "water 2"]


@pytest.mark.parametrize("text", ["id,name\n0,a\n?,b\n2,c", "Report\n0,a\n1,b\n2,c"])
def test_a_broken_table_is_not_taken_for_a_list_of_names(tmp_path, text):
    with pytest.raises(FeedlineError, match="cannot be read as class names"):
        as_masks(pairs(tmp_path, MASK, more={"classes.csv": text}))


def test_too_few_names_are_refused(tmp_path):
    with pytest.raises(FeedlineError, match=r"value 2, which .*classes\.txt does not name"):
        open_source(pairs(tmp_path, MASK, more={"classes.txt": "roof\nwater"}))


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ({"a": None}, "a colour in quotes"),
        ({"a": 1, "b": [1]}, 'to both "a" and "b"'),
        (list(range(256)), "1 to 255 classes"),
        ({"a": "#123456"}, r"No pixel.*They hold \[1, 0, 2\]"),
    ],
)
def test_wrong_classes_are_refused(tmp_path, classes, message):
    with pytest.raises(FeedlineError, match=message):
        open_source(pairs(tmp_path, MASK), classes=classes)


def test_a_plan_keeps_classes_in_order_and_as_text():
    keys = SourceKeys(path="data", classes={7: 7, "a": ["#000000", 1]})
    assert list(keys.options["classes"].items()) == [("7", 7), ("a", ["#000000", 1])]


def test_what_does_not_pair_is_reported_and_a_bad_mask_is_a_bad_record(tmp_path):
    more = {"images/lone.jpg": None, "masks/spare.png": MASK}
    masks = saved(LABELS[::3, ::3]), saved(LABELS[:, :60]), MASK[:-30]
    source = open_source(pairs(tmp_path, *masks, more=more))
    assert list(source.ids) == ["images/0.jpg", "images/2.jpg"]
    assert [name for _, name, _ in notes_of(source)] == ["1.jpg", "lone.jpg", "spare.png"]
    assert source[0].mask.shape == (17, 34)
    with pytest.raises(BadRecordError, match=r"2\.png"):
        source[1].stored_mask.read(None)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_a_mask_with_its_image_unless_it_is_upright(tmp_path, orientation):
    picture = Image.fromarray(LABELS)
    picture.getexif()[0x0112] = orientation
    turned = np.asarray(ImageOps.exif_transpose(picture))
    masks = [MASK, saved(LABELS, exif=picture.getexif()), *[saved(turned)] * (orientation > 4)]
    images = {f"images/{n}.jpg": jpeg(orientation=orientation) for n in range(len(masks))}
    found = [record.mask for record in open_source(pairs(tmp_path, *masks, more=images))]
    assert np.array_equal(found, [turned] * len(masks))


def test_a_reopened_pickled_and_cached_source_decodes_nothing(tmp_path, monkeypatch):
    cache = PixelCache(SharedBlock(1 << 20))
    open_source(settle(pairs(tmp_path, MASK)))[0].stored_mask.read(cache)
    other = open_source(tmp_path, classes={"a": 2})[0].stored_mask.read(cache)
    assert np.array_equal(other, np.where(LABELS == 2, 0, 255))
    monkeypatch.setattr(class_mask, "read_bytes", None)
    source = pickle.loads(pickle.dumps(open_source(tmp_path)))
    assert np.array_equal(source[0].stored_mask.read(cache), LABELS)


def test_annotations_follow_the_mapping_and_not_the_place(tmp_path):
    def digest(folder, **classes):
        return (
            open_source(pairs(tmp_path / folder, MASK), classes=classes).annotations()[0].tolist()
        )

    assert digest("here", a=1, b=2) == digest("there", a=1, b=2) != digest("here", a=2, b=1)


def test_dubai_reads_by_colour_through_links(real_data, tmp_path):
    for file in (real_data / "dubai").glob("*/*/*_00[12].*"):
        link = tmp_path / file.relative_to(real_data / "dubai")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    (tmp_path / "classes.json").symlink_to(real_data / "dubai/classes.json")
    mapping, _ = find_layout(tmp_path).needed_options(tmp_path, None)["classes"]
    assert set(mapping) == {"3C1098", "8429F6", "6EC1E4", "FEDD3A", "E2A929", "9B9B9B"}
    source = open_source(tmp_path, classes=mapping)
    assert len(source) == 12
    colours = np.zeros((256, 3), np.uint8)
    colours[:6] = [list(bytes.fromhex(name)) for name in mapping]
    for record in source:
        stored = Image.open(record.stored_mask.file).convert("RGB")
        assert np.array_equal(colours[record.mask], stored)


def with_speck(value):
    mask = (LABELS == 1) * np.uint8(255)
    mask[0, 0] = value
    return mask


@pytest.mark.parametrize("mask", [np.uint8([0, 128, 255])[LABELS], with_speck(254), with_speck(1)])
def test_white_that_may_be_a_class_is_never_ignored_unasked(tmp_path, mask):
    with pytest.raises(FeedlineError, match=r"(?s)must say which class.*255: 255|'255': 255"):
        as_masks(pairs(tmp_path, saved(mask)))


@pytest.mark.parametrize("names", [["road"], ["road", "background"], ["background", "road"]])
def test_the_white_of_a_binary_mask_is_what_is_not_called_background(tmp_path, names):
    source = as_masks(pairs(tmp_path, saved(with_speck(0))), classes=names)
    assert source.classes == ["background", "road"]
    with pytest.raises(FeedlineError, match="black and white, but `classes` names 3"):
        as_masks(tmp_path, classes=["a", "b", "c"])


def test_folders_that_end_in_annot_keep_every_split(tmp_path):
    splits = ("train", "val", "test")
    write(tmp_path, {f"{s}{end}/{s}.png": MASK for s in splits for end in ("", "annot")})
    assert [as_masks(tmp_path, split).ids[0] for split in splits] == [
        f"{s}/{s}.png" for s in splits
    ]


def test_a_table_of_values_is_not_one_of_numbered_images(tmp_path):
    pairs(tmp_path, MASK, MASK, more={"classes.csv": "value,name\n0,sky\n1,sea\n2,boat\n"})
    assert open_source(tmp_path).classes == ["sky", "sea", "boat"]


@pytest.mark.parametrize(
    "folders", [("photo/{}.jpg", "label/{}.jpg"), ("face/{}.jpg", "mask/{}.png")]
)
def test_classes_that_are_called_like_images_and_masks_stay_classes(tmp_path, folders):
    noise = np.random.default_rng(0).integers(0, 256, (50, 100, 3), np.uint8)
    forms = {name: "PNG" if name.endswith("png") else "JPEG" for name in folders}
    write(
        tmp_path,
        {name.format(n): saved(noise, format=forms[name]) for name in folders for n in "01"},
    )
    assert open_source(tmp_path).kind == "labels"


def test_a_second_kind_of_mask_in_a_folder_of_its_own_is_not_passed_over(tmp_path):
    names = ("images/{}.png", "mask/{}_mask.png", "1st_manual/{}_manual1.png")
    write(tmp_path, {name.format(n): MASK for name in names for n in (21, 22)})
    with pytest.raises(FeedlineError, match=r"several kinds.*1st_manual"):
        as_masks(tmp_path)
    source = as_masks(tmp_path, masks=tmp_path / "1st_manual")
    assert source[0].stored_mask.file.endswith("21_manual1.png")
