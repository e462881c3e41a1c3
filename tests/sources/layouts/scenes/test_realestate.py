import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.errors import FeedlineError
from feedline.sources.layouts.scenes.realestate import RealEstate
from feedline.sources.layouts.scenes.tracks import NO_POSE
from feedline.sources.recognition import open_source
from tests.media.video_files import write_frames
from tests.sources.scene_files import make_scene, write_realestate

SCENE = make_scene(2)


def test_real_camera_files_with_few_of_their_frames(real_data, tmp_path):
    with pytest.raises(FeedlineError, match="no frame with both a picture and a pose"):
        open_source(real_data / "realestate10k")
    for file in (real_data / "realestate10k").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    (tmp_path / "README.txt").write_text("Frames are fetched separately.")
    write_frames(tmp_path / "0bf152ef84195293", SCENE.frames[:1], "158958959.jpg")
    source = open_source(tmp_path)
    (camera,) = source[0].cameras
    assert source[0].frame_numbers.tolist() == [1]
    assert camera.intrinsics[0] == pytest.approx([0.474812461 * 64, 0.844111024 * 48, 32, 24])
    first_row = [0.743836701, 0.064830206, -0.665209770, 0.951841944]
    assert np.linalg.inv(camera.c2w[0])[0] == pytest.approx(first_row, abs=1e-5)
    assert source.notes[-1].kind == "scenes without frames left out"


def test_a_file_saved_on_windows_gives_the_same_cameras(tmp_path):
    file = write_realestate(tmp_path, SCENE) / "room.txt"
    text = file.read_text().replace(" ", "\t").replace("\n", " \r\n\r\n")
    file.write_bytes(text.encode("utf-8-sig"))
    np.testing.assert_allclose(open_source(file)[0].cameras[0].c2w, SCENE.c2w, atol=1e-6)


@pytest.mark.parametrize("value", ["0", "nan"])
def test_a_frame_that_was_not_placed_is_left_out(tmp_path, value):
    file = write_realestate(tmp_path, SCENE) / "room.txt"
    *lines, last = file.read_text().splitlines()
    file.write_text("\n".join([*lines, " ".join(last.split()[:7] + [value] * 12)]))
    source = open_source(tmp_path)
    assert source[0].frame_numbers.tolist() == [0]
    assert [(note.kind, note.line) for note in source.notes] == [(NO_POSE, 3)]


def test_a_short_row_names_its_line(tmp_path):
    file = write_realestate(tmp_path, SCENE) / "room.txt"
    file.write_text(file.read_text().rpartition(" ")[0])
    with pytest.raises(FeedlineError, match=r"room\.txt, line 3"):
        open_source(tmp_path)


def test_polygon_labels_of_the_same_length_are_not_taken_for_cameras(tmp_path):
    (tmp_path / "a.txt").write_text(("3" + " 0.5" * 18 + "\n") * 2)
    assert not RealEstate.recognises(tmp_path)


ROW = st.lists(st.floats().map(str) | st.text(max_size=3), max_size=4).map(
    lambda words: " ".join(["1000", *words, *["1"] * (18 - len(words))]).encode()
)


@given(ROW | st.binary())
def test_any_bytes_give_finite_cameras_or_a_message(tmp_path, data):
    file = write_realestate(tmp_path, SCENE) / "room.txt"
    address, _, last = file.read_bytes().splitlines()
    file.write_bytes(b"\n".join([address, last, data]))
    try:
        (camera,) = open_source(tmp_path)[0].cameras
    except FeedlineError:
        return
    assert np.isfinite(camera.c2w).all()
    assert np.isfinite(camera.intrinsics).all()
