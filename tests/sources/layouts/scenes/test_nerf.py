import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from feedline.errors import FeedlineError
from feedline.sources.layouts.scenes.tracks import NO_POSE
from feedline.sources.recognition import open_source
from tests.media.video_files import write_frames
from tests.sources.scene_files import make_scene

SCENE = make_scene(3)
POSE = np.eye(4).tolist()


def write(folder, name="transforms.json", paths=("0.png",), **values):
    frames = [{"file_path": path, "transform_matrix": POSE} for path in paths]
    (folder / name).write_text(json.dumps({"frames": frames} | values), "utf-8-sig")
    return folder


def test_the_chessboards_points_project_onto_its_corners(real_data):
    points = np.array(json.loads((real_data / "chessboard" / "corners.json").read_text()))
    (record,) = open_source(real_data / "chessboard")
    (camera,) = record.cameras
    assert len(record) == 13
    stop = (cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_MAX_ITER, 30, 0.01)
    errors = []
    for at, frame in enumerate(record.frames(range(13))):
        w2c, (fx, fy, cx, cy) = np.linalg.inv(camera.c2w[at]), camera.intrinsics[at]
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        turn = cv2.Rodrigues(w2c[:3, :3])[0]
        projected = cv2.projectPoints(points, turn, w2c[:3, 3], matrix, camera.distortion[at])[0]
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        corners = cv2.findChessboardCorners(grey, (9, 6))[1]
        corners = cv2.cornerSubPix(grey, corners, (5, 5), (-1, -1), stop) + 0.5
        distances = projected.reshape(-1, 1, 2) - corners.reshape(1, -1, 2)
        errors.append(np.linalg.norm(distances, axis=2).min(axis=1))
    assert np.median(errors, axis=1).max() < 0.4


def test_the_original_layout_has_splits_angles_and_no_extensions(tmp_path):
    for split in ("train", "val"):
        write_frames(tmp_path / split, SCENE.frames, "r_{}.png")
    angle = 2 * math.atan(0.25)
    write(tmp_path, "transforms_train.json", ["./train/r_2", "train\\r_0"], camera_angle_x=angle)
    write(tmp_path, "transforms_val.json", ["./val/r_1"], camera_angle_x=angle)
    (record,) = open_source(tmp_path)
    assert np.array_equal(record.frames([0, 1]), SCENE.frames[[0, 2]])
    assert record.cameras[0].intrinsics[0] == pytest.approx([128, 128, 32, 24])
    assert np.array_equal(record.cameras[0].c2w[0], np.diag([1, -1, -1, 1]))
    for source in (open_source(tmp_path, "val"), open_source(tmp_path / "transforms_val.json")):
        assert np.array_equal(source[0].frames([0]), SCENE.frames[[1]])


@pytest.mark.parametrize(("w", "h"), [(64, 48), (48, 64)])
def test_exif_holds_only_if_the_cameras_were_made_for_the_turned_image(tmp_path, w, h):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(SCENE.frames[0]).save(tmp_path / "0.png", exif=exif)
    (record,) = open_source(write(tmp_path, w=w, h=h, fl_x=50))
    assert np.array_equal(record.frames([0])[0], np.rot90(SCENE.frames[0], -(w < h)))
    assert record.cameras[0].intrinsics[0].tolist() == [50, 50, w / 2, h / 2]


@pytest.mark.parametrize("pose", [None, np.full((4, 4), np.nan).tolist()])
def test_a_frame_without_a_pose_is_reported(tmp_path, pose):
    write_frames(tmp_path, SCENE.frames, "{}.png")
    frames = [{"file_path": f"{at}", "transform_matrix": m} for at, m in enumerate([pose, POSE])]
    source = open_source(write(tmp_path, frames=frames, camera_angle_x=1))
    assert source[0].frame_numbers.tolist() == [1]
    assert [note.kind for note in source.notes] == [NO_POSE]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"camera_model": "OPENCV_FISHEYE"}, "OPENCV_FISHEYE"),
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR"),
        ({"is_fisheye": True}, "fisheye"),
        ({"is_fisheye": True, "k4": 0.1}, "fisheye"),
        ({"ftheta_p0": 0, "ftheta_p1": 0.001}, "f-theta"),
        ({"camera_angle_x": 1, "k4": 0.1}, '"k4" is 0.1.*r⁸'),
        ({"camera_angle_x": 1, "camera_model": "OPENCV", "k4": 0.1, "k5": 0}, "r⁸"),
        ({"camera_angle_x": 1, "distortion_params": [0, 0, 0, 0.1, 0, 0]}, "r⁸"),
        ({"camera_angle_x": 1, "distortion_params": [0.1]}, "must be a list of k1"),
        ({"camera_angle_x": 60}, "in radians"),
        ({"camera_angle_x": 1, "k1": "0,1"}, r'frames\[0\]: "k1" is'),
        ({"frames": {}}, 'a list called "frames"'),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, values, message):
    with pytest.raises(FeedlineError, match=message):
        open_source(write(tmp_path, **values))


ANY = st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=4)
KEYS = ["w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "camera_angle_x", "camera_model"]
FRAME = {"file_path": "0.png", "transform_matrix": POSE, "w": 64, "h": 48, "fl_x": 50}
SPOILT = st.dictionaries(st.sampled_from([*KEYS, *FRAME]), ANY, max_size=2).map(
    lambda changes: json.dumps({"frames": [FRAME | changes]}).encode()
)


@given(SPOILT | st.binary())
def test_any_bytes_give_finite_cameras_or_a_message(tmp_path, data):
    write_frames(tmp_path, SCENE.frames[:1], "0.png")
    (tmp_path / "transforms.json").write_bytes(data)
    try:
        (camera,) = open_source(tmp_path, format="nerf")[0].cameras
    except FeedlineError:
        return
    assert np.isfinite(camera.c2w).all()
    assert np.isfinite(camera.intrinsics).all()


@pytest.mark.parametrize(
    ("values", "distortion"),
    [
        ({"k1": 1, "k2": 2, "k3": 3, "k4": 0, "p1": 5, "p2": 6}, [1, 2, 5, 6, 3, 0, 0, 0]),
        ({"distortion_params": [1, 2, 3, 0, 5, 6]}, [1, 2, 5, 6, 3, 0, 0, 0]),
        ({"camera_model": "FULL_OPENCV", "k4": 4}, [0, 0, 0, 0, 0, 4, 0, 0]),
        ({"k4": 4, "k5": 5, "k6": 6}, [0, 0, 0, 0, 0, 4, 5, 6]),
    ],
)
def test_distortion_comes_in_opencvs_order(tmp_path, values, distortion):
    write_frames(tmp_path, SCENE.frames[:1], "0.png")
    (camera,) = open_source(write(tmp_path, camera_angle_x=1, **values))[0].cameras
    assert camera.distortion.tolist() == [distortion]
