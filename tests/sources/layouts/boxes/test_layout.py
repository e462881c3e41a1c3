import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image

from feedline.errors import BadRecordError
from feedline.sources.recognition import open_source
from feedline.storage import index
from tests.sources.still_files import boxes_of, coco_content, jpeg, settle, voc_xml, write

# The same box, (10, 5, 30, 35), on an image of 100 × 50.
LABELS = {
    "a.json": lambda size, x=10: json.dumps(coco_content(size=size, bbox=(x, 5, 30 - x, 30))),
    "a.xml": lambda size, x=10: voc_xml(("cat", x + 1, 6, 30, 35), size=size),
    "a.txt": lambda size, x=10: f"0 {x / 100:.2f} 0.1 0.3 0.1 0.3 0.7",
}
SIZED = ["a.json", "a.xml"]


def dataset(root, name, image=None, size=(100, 50)):
    return write(root, {"a.jpg": image, name: LABELS[name](size), "classes.txt": "cat"})


@pytest.mark.parametrize("name", SIZED)
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_the_stored_picture_turn_with_it(tmp_path, name, orientation):
    pixels, exif, stream = np.zeros((50, 100), np.uint8), Image.Exif(), io.BytesIO()
    pixels[5:35, 10:30], exif[0x0112] = 255, orientation
    Image.fromarray(pixels).save(stream, "JPEG", exif=exif)
    record = open_source(dataset(tmp_path, name, stream.getvalue()))[0]
    ys, xs = np.nonzero(record.image[..., 0] > 128)
    assert record.boxes.tolist() == [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]


@pytest.mark.parametrize("name", SIZED)
@pytest.mark.parametrize("size", [(100, 50), (0, 0)])
@pytest.mark.parametrize("image", [(50, 100, 6), (100, 50, 3)])
def test_other_boxes_are_taken_as_upright(tmp_path, name, size, image):
    source = open_source(dataset(tmp_path, name, jpeg(*image), size))
    assert boxes_of(source) == {"a.jpg": [("cat", 10, 5, 30, 35)]}


@pytest.mark.parametrize("name", SIZED)
def test_an_image_of_another_size_than_its_annotation_says_is_a_bad_record(tmp_path, name):
    source = open_source(dataset(tmp_path, name, jpeg(200, 100)))
    for fetch in (source.__getitem__, source.truth):
        with pytest.raises(BadRecordError, match="200 × 100 pixels, but its annotation says 100"):
            fetch(0)


@pytest.mark.parametrize("name", LABELS)
def test_a_broken_image_does_not_break_opening(tmp_path, name):
    source = open_source(dataset(tmp_path, name, b"", size=(0, 0)))
    with pytest.raises(BadRecordError, match="empty"):
        source[0]


@pytest.mark.parametrize("name", LABELS)
def test_a_record_owns_its_arrays(tmp_path, name):
    source = open_source(settle(dataset(tmp_path, name)))
    record = source[-1]
    assert (record.boxes.dtype, record.labels.dtype) == (np.float32, np.int64)
    record.boxes[:], record.labels[:] = 0, 9
    assert boxes_of(source) == {"a.jpg": [("cat", 10, 5, 30, 35)]}


@pytest.mark.parametrize("name", LABELS)
def test_edited_labels_and_deleted_images_are_noticed(tmp_path, name):
    before = open_source(settle(dataset(tmp_path, name))).annotations()
    settle(write(tmp_path, {name: LABELS[name]((100, 50), x=20)}))  # the same size and time
    source = open_source(tmp_path)
    assert boxes_of(source) == {"a.jpg": [("cat", 20, 5, 30, 35)]}
    assert not all(map(np.array_equal, before, source.annotations()))
    (tmp_path / "a.jpg").unlink()
    with pytest.raises(ValueError, match="images"):
        type(source)(tmp_path, None)


@pytest.mark.parametrize("name", LABELS)
def test_a_pickled_source_refers_to_its_mapped_index(tmp_path, name, monkeypatch):
    monkeypatch.setattr(index, "MAP_FROM", 0)
    source = open_source(settle(dataset(tmp_path, name)))
    wanted, data = boxes_of(source), pickle.dumps(source)
    assert b"numpy" not in data
    assert boxes_of(pickle.loads(data)) == wanted


@pytest.mark.parametrize("name", LABELS)
def test_nothing_is_written_beside_the_data(tmp_path, name):
    before = set(settle(dataset(tmp_path, name)).rglob("*"))
    open_source(tmp_path)
    assert set(tmp_path.rglob("*")) == before
