"""A folder, its zips, its tars and its copies in a bucket are the same data, to every task."""

import json
import signal
import tarfile
from functools import cached_property

import pytest

import feedline as fl
from tests.loader.test_promises_all_tasks import run
from tests.media.video_files import moving_frames, write_video
from tests.sources.scene_files import WRITERS, make_scene
from tests.sources.still_files import write
from tests.storage.archive_files import PACKERS, folder_contents, settled
from tests.tasks import video_sets
from tests.tasks.box_files import png, scene, write_scenes
from tests.tasks.object_files import FORMATS, write_marked, write_outlined
from tests.tasks.segment_files import write_pairs
from tests.tasks.sequence_plans import write_videos
from tests.training import parts
from tests.training.processes import Process

STILL = ["random_resized_crop", "flip", "mixup"]
BOXES = ["mosaic", "flip"]
CLIPS = [{"clip": {"frames": 3, "sampling": "random"}}, "resize"]


def folders(root):
    parts.write_colours(root, train=2, val=1)
    return "classify", STILL, {}


def _table(root, header, cells):
    rows = [header, *(f"{n}.png,{cells(n)}" for n in range(6))]
    pictures = {f"images/{n}.png": png(scene(n)[0]) for n in range(6)}
    write(root, pictures | {"labels.csv": "\n".join(rows)})


def table(root):
    _table(root, "file,label", lambda n: "ab"[n % 2])
    return "classify", STILL, {}


def table_of_several_labels(root):
    _table(root, "file,a,b", lambda n: f"{n % 2},{n // 3}")
    return "multilabel", STILL, {"columns": {"file": "file", "label": ["a", "b"]}}


def table_of_numbers(root):
    _table(root, "file,price", lambda n: n + 0.5)
    return "regress", ["resize"], {"columns": {"file": "file", "label": "price"}}


def voc(root):
    write_scenes(root, "voc")
    return "detect", BOXES, {}


def coco(root):
    write_scenes(root, "coco")
    return "detect", BOXES, {}


def yolo(root):
    parts.write_boxes(root)
    return "detect", BOXES, {}


def labelme(root):
    for n in range(5):
        pixels, boxes = scene(n)
        shapes = [
            {"label": name, "shape_type": "rectangle", "points": [box[:2], box[2:]]}
            for name, box in boxes.items()
        ]
        content = {"imagePath": f"{n}.png", "shapes": shapes}
        write(root, {f"{n}.png": png(pixels), f"{n}.json": json.dumps(content)})
    return "segment", ["resize", "flip"], {}


def masks(root):
    write_pairs(root)
    return "segment", ["random_resized_crop", "flip"], {}


def videos(root):
    for n in range(4):
        file = root / "ab"[n % 2] / f"{n}.mp4"
        write_video(file, moving_frames(7 + n, seed=n), options={"g": "4"})
    return "inpaint", [*CLIPS, "holes"], {}


def frames(root):
    write_videos(root, 4, 5, 3)
    return "inpaint", [*CLIPS, "holes"], {}


def video_folders(root):
    video_sets.write_classes(root, (5, 3))
    return "classify_video", CLIPS, {}


def video_table(root):
    rows = [
        f"{id_},{n % 2}\n" for n, id_ in enumerate(video_sets.write_classes(root / "all", (5, 3)))
    ]
    (root / "labels.csv").write_text("".join(["video,label\n", *rows]))
    return "classify_video", CLIPS, {}


def _scenes(name):
    def write_layout(root):
        for n in range(2):
            made = make_scene(5, seed=n)
            WRITERS[name](root, made._replace(depth=1.0 + made.frames[..., 0]), f"room{n}")
        return "views", ["views", "resize"], {"gap": [2, 4]}

    write_layout.__name__ = name
    return write_layout


def _objects(task, write_objects, format):
    def write_layout(root):
        write_objects(root, format)
        return task, BOXES, {}

    write_layout.__name__ = f"{format}_for_{task}"
    return write_layout


LAYOUTS = [
    *(_objects("instances", write_outlined, format) for format in FORMATS),
    *(_objects("pose", write_marked, format) for format in FORMATS),
    *(folders, table, table_of_several_labels, table_of_numbers, voc, coco, yolo, labelme),
    *(masks, videos, frames, video_folders, video_table, *map(_scenes, WRITERS)),
]


class Data:
    """A dataset called "data" in a folder, and the archives of it."""

    def __init__(self, root, layout):
        self.folder = root / "data"
        self.task, self.transforms, self.options = layout(self.folder)
        bare = folder_contents(self.folder)
        within = {f"top/{name}": content for name, content in bare.items()}
        self.archives = {
            kind: settled(root / kind / f"data.{kind.partition('.')[2]}", pack(members))
            for (kind, pack), members in zip(
                PACKERS.items(), (bare, within, within, bare), strict=True
            )
        }

    @cached_property
    def expected(self):
        return self.batches(self.folder)

    def batches(self, path, **how):
        stage = {"steps": 3, "size": 32, "transforms": self.transforms}
        source = {"path": str(path), **self.options}
        plan = fl.Plan(task=self.task, train=[source], stages=[stage], batch_size=3)
        return run(fl.Loader(plan, **{"workers": 0, "cache": 0} | how))


@pytest.fixture(scope="module", params=LAYOUTS)
def data(request, tmp_path_factory):
    return Data(tmp_path_factory.mktemp("data"), request.param)


def test_every_archive_gives_the_batches_of_its_folder(data):
    expected = data.expected
    assert len(expected) == 3
    for archive in data.archives.values():
        assert data.batches(archive) == expected, archive


def test_workers_give_the_same_batches_from_archives(data):
    for kind in ("deflated.zip", "packed.tar.gz"):
        assert data.batches(data.archives[kind], workers=1) == data.expected, kind


def test_a_bucket_gives_the_batches_of_the_folder(data, bucket):
    expected, loose = data.expected, bucket.upload(data.folder)
    assert data.batches(loose, workers=2) == expected
    assert data.batches(bucket.upload(data.archives["plain.tar"])) == expected
    assert data.batches(bucket.upload(data.archives["stored.zip"]), disk_cache=0) == expected


def _train_until_killed(keys, out, step):
    parts.Watched.watch = parts.signal_at(step, signal.SIGKILL)
    parts.train(keys, out)


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_run_killed_in_one_storage_resumes_in_another_to_the_same_weights(
    tmp_path, request, monkeypatch, is_remote
):
    monkeypatch.setattr("feedline.report.page.Report.update", lambda self, final: None)
    data = Data(tmp_path, lambda root: (parts.write_colours(root), None, None))
    first, second = data.archives["deflated.zip"], data.archives["packed.tar.gz"]
    if is_remote:
        first, second = (
            data.archives["plain.tar"],
            request.getfixturevalue("bucket").upload(data.folder),
        )

    def keys(path):
        return parts.plan_keys(path, noisy=True, task=f"{parts.HERE}:Watched")

    log = tmp_path / "log"
    killed = Process(_train_until_killed, keys(first), tmp_path / "run", 7, log=log)
    assert killed.wait() == -signal.SIGKILL, log.read_text()
    assert max(parts.checkpoint_steps(tmp_path / "run")) == 6
    parts.train(keys(second), tmp_path / "run")
    parts.train(keys(data.folder), tmp_path / "whole")
    parts.assert_identical(parts.weights(tmp_path / "run"), parts.weights(tmp_path / "whole"))


@pytest.mark.parametrize(
    ("name", "count"),
    [("bccd", 205), ("cones", 48), ("coco", 12), ("falls", 19), ("chessboard", 1)],
)
def test_real_datasets_open_within_a_tar_of_several(real_data, tmp_path, name, count):
    with tarfile.open(tmp_path / "all.tar", "w", dereference=True) as archive:
        for each in (name, "realestate10k"):
            archive.add(real_data / each, f"data/{each}")
    loose = fl.open_source(real_data / name)
    for path in (name, f"data/{name}"):
        packed = fl.open_source(tmp_path / "all.tar" / path)
        assert len(packed) == count
        assert [record.id for record in packed] == [record.id for record in loose]
