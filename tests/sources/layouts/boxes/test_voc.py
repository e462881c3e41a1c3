import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.errors import FeedlineError
from feedline.sources.recognition import open_source
from tests.sources.still_files import boxes_of, check_reads_or_refuses, notes_of, voc_xml, write

CAT, BOX = ("cat", 11, 6, 30, 35), ("cat", 10, 5, 30, 35)
XML = voc_xml(CAT)
PART = "<part><name>ear</name><bndbox><xmin>1</xmin></bndbox></part>"


def opened(root, xml):
    return open_source(write(root, {"Annotations/a.xml": xml, "JPEGImages/a.jpg": None}))


@pytest.mark.parametrize(
    ("split", "images", "boxes"), [("train", 205, 2805), ("val", 87, 1138), ("test", 72, 945)]
)
def test_bccd_has_its_known_counts(real_data, split, images, boxes):
    source = open_source(real_data / "bccd", split)
    assert (len(source), sum(len(record.boxes) for record in source)) == (images, boxes)
    assert source.classes == ["Platelets", "RBC", "WBC"]


def test_corners_count_from_1_and_are_inclusive_and_clipped(tmp_path):
    xml = voc_xml(("cat", 7, 7, 7, 7), ("cat", 0, 0, 101, 60), ("cat", 1.5, 2.25, 9.5, 9))
    assert boxes_of(opened(tmp_path, xml))["JPEGImages/a.jpg"] == [
        ("cat", 6, 6, 7, 7),
        ("cat", 0, 0, 100, 50),
        ("cat", 0.5, 1.25, 9.5, 9),
    ]


@pytest.mark.parametrize(
    "xml",
    [
        voc_xml(CAT, size=(0, 0)),
        voc_xml(CAT, size=("", "")),
        voc_xml(CAT, size=("100.0", "50.0")),
        voc_xml(CAT, filename="wrong.png"),
        voc_xml((*CAT, PART)),
        voc_xml((*CAT, "<difficult>Unspecified</difficult>")),
        voc_xml(("\n cat ", " 11 ", 6, 30, 35)),
        "\ufeff" + XML.replace("\n", "\r\n"),
        '<?xml version="1.0" encoding="utf-8"?>\n<!-- by a tool -->\n' + XML,
    ],
)
def test_every_way_to_write_the_file_gives_the_same_box(tmp_path, xml):
    source = opened(tmp_path, xml)
    assert (boxes_of(source), source.notes) == ({"JPEGImages/a.jpg": [BOX]}, [])


@pytest.mark.parametrize(
    ("xml", "image"),
    [
        ("a.xml", "a.jpg"),
        ("b.XML", "b.JPG"),
        ("boxes/b.xml", "photos/b.png"),
        ("renamed.xml", "a.jpg"),
        ("train/b.xml", "train/b.jpg"),
        ("annotations/train/b.xml", "images/train/b.jpg"),
    ],
)
def test_the_image_is_found_in_any_folder(tmp_path, xml, image):
    assert boxes_of(open_source(write(tmp_path, {xml: XML, image: None}))) == {image: [BOX]}


def test_the_files_own_name_comes_before_its_filename_tag(tmp_path):
    files = {"a.jpg": None, "b.jpg": None, "b.xml": XML, "SegmentationClass/b.png": None}
    assert boxes_of(open_source(write(tmp_path, files))) == {"a.jpg": [], "b.jpg": [BOX]}


def test_an_absent_image_is_not_replaced_by_anothers(tmp_path):
    files = {"xml/day/a.xml": XML, "xml/night/a.xml": XML, "images/night/a.jpg": None}
    source = open_source(write(tmp_path, files))
    assert boxes_of(source) == {"images/night/a.jpg": [BOX]}
    assert [note.file for note in source.notes] == [str(tmp_path / "xml/day/a.xml")]


def test_lists_choose_the_records_and_val_keeps_the_training_numbers(tmp_path):
    files = {f"JPEGImages/{name}.jpg": None for name in "abcd"} | {
        "Annotations/a.xml": voc_xml(("ant", 1, 1, 5, 5), CAT),
        "Annotations/b.xml": XML,
        "ImageSets/Main/train.txt": "a\n",
        "ImageSets/Main/val.txt": "\ufeffb \r\nc.jpg\r\n\r\ngone\r\n",
        "ImageSets/Main/cat_train.txt": "a 1\n",
    }
    write(tmp_path / "VOCdevkit/VOC2007", files)
    source = open_source(tmp_path, "val")
    assert source.classes == ["ant", "cat"]
    assert boxes_of(source) == {"JPEGImages/b.jpg": [BOX], "JPEGImages/c.jpg": []}
    assert notes_of(source) == [("images that are named but absent left out", "val.txt", 4)]


def test_split_folders_may_number_their_images_alike(tmp_path):
    files = {"train/a.xml": XML, "train/a.jpg": None, "valid/a.jpg": None}
    write(tmp_path, files | {"valid/a.xml": voc_xml(("ant", 1, 1, 5, 5))})
    assert boxes_of(open_source(tmp_path, "val")) == {"valid/a.jpg": [("ant", 0, 0, 5, 5)]}


def test_names_that_differ_only_in_their_spaces_are_one_class(tmp_path):
    xml = voc_xml(("big\xa0cat", 1, 1, 5, 5), ("big  cat", 1, 1, 9, 9))
    assert opened(tmp_path, xml).classes == ["big cat"]


def test_a_difficult_box_is_a_region_to_ignore(tmp_path):
    source = opened(tmp_path, voc_xml(("cat", 1, 1, 5, 5, "<difficult>1</difficult>"), CAT))
    assert boxes_of(source) == {"JPEGImages/a.jpg": [BOX]}
    assert source.truth(0).crowd.tolist() == [False, True]


def test_what_is_left_out_is_reported_with_its_line(tmp_path):
    write(tmp_path, {"Annotations/orphan.xml": XML})
    source = opened(tmp_path, voc_xml(CAT, CAT, ("cat", 30, 6, 11, 35), ("cat", 6, 6, 5, 9)))
    assert boxes_of(source) == {"JPEGImages/a.jpg": [BOX]}
    assert notes_of(source) == [
        ("boxes with swapped corners left out", "a.xml", 4),
        ("boxes without area left out", "a.xml", 5),
        ("label files without an image left out", "orphan.xml", None),
        ("repeated boxes taken once", "a.xml", 3),
    ]


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (voc_xml(("cat", "1,5", 1, 5, 5)), 'line 2: <xmin> must be a number.*"1,5"'),
        (voc_xml(("", 1, 1, 5, 5)), "line 2: the <object> has no <name>"),
        (voc_xml(("a & b", 1, 1, 5, 5)), "line 2: this cannot be read as XML"),
        ('<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>' + XML, "line 1: .*entities"),
    ],
)
def test_a_wrong_file_is_an_error_with_its_line(tmp_path, xml, message):
    with pytest.raises(FeedlineError, match=rf"a\.xml, {message}"):
        opened(tmp_path, xml)


@given(
    st.binary(max_size=8) | st.text("019.e-</>", max_size=4).map(str.encode), st.integers(0, 230)
)
def test_any_bytes_are_read_or_refused(data, at):
    text = XML.encode()
    check_reads_or_refuses({"a.jpg": None, "a.xml": text[:at] + data + text[at:]}, "voc")
