"""Every command on a disk that is full, and on one that hangs."""

import errno
import os
import resource
import signal
import time

import pytest

from feedline.system import waiting
from tests.cli.running import TINY, feedline, write_classes, write_plan
from tests.training.processes import PATIENCE, Process, command


@pytest.fixture
def plan(tmp_path):
    write_classes(tmp_path / "data")
    stages = [{"steps": 1, "size": 32}]
    keys = {"task": "classify", "train": "data", "batch_size": 12, "stages": stages, "model": TINY}
    return write_plan(tmp_path / "plan.yaml", **keys)


def with_no_room(folder, *arguments):
    """No file may grow past 600 bytes, which is enough for the message."""
    os.chdir(folder)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))
    command(*arguments)


def to_a_full_disk(*arguments):
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
    command(*arguments)


def assert_one_message(process, reason):
    assert process.wait() == 2, process.log.read_text()
    assert process.log.read_text().endswith(f"{os.strerror(reason)}.\n") or (
        f"could not be written: {os.strerror(reason)}" in process.log.read_text()
    )
    assert "Traceback" not in process.log.read_text()


@pytest.mark.parametrize("arguments", ["demo --out out", "init data --out out/plan.yaml"])
def test_a_full_disk_leaves_nothing_behind(plan, tmp_path, arguments):
    process = Process(with_no_room, tmp_path, *arguments.split(), log=tmp_path / "log")
    assert_one_message(process, errno.EFBIG)
    assert not list((tmp_path / "out").iterdir())


def test_a_picture_is_written_whole_or_not_at_all(plan, tmp_path):
    assert feedline("train", plan, "--out", tmp_path / "run", "--workers=0").status == 0
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.0.predicted.jpg.partial").symlink_to("/dev/full")
    photo = tmp_path / "data/val/no/0.png"
    outcome = feedline("predict", tmp_path / "run", photo, "--out", tmp_path / "out")
    assert (outcome.status, "No space left" in outcome.err) == (2, True)
    assert not list((tmp_path / "out").iterdir())
    process = Process(to_a_full_disk, "predict", tmp_path / "run", photo, log=tmp_path / "log")
    assert_one_message(process, errno.ENOSPC)


@pytest.mark.parametrize("argument", ["schema", "--version"])
def test_output_that_has_no_room_is_one_message(tmp_path, argument):
    assert_one_message(Process(to_a_full_disk, argument, log=tmp_path / "log"), errno.ENOSPC)


def impatient(folder, *arguments):
    os.chdir(folder)
    waiting.NOTICE_AFTER = 0.1
    command(*arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        "check plan.yaml --workers=0",
        "check data --workers=1",
        "init data --out other.yaml",
        "show plan.yaml",
        "train plan.yaml",  # in the search for validation files among the training files
    ],
)
def test_a_command_names_the_file_that_it_waits_for(plan, tmp_path, arguments):
    for split in ("train", "val"):
        (file := tmp_path / f"data/{split}/no/0.png").unlink()
        os.mkfifo(file)
    (log := tmp_path / "log").touch()
    process = Process(impatient, tmp_path, *arguments.split(), log=log)
    deadline = time.monotonic() + PATIENCE
    try:
        while f"Waiting for {tmp_path}/data/train/no/0.png" not in log.read_text():
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        process.kill()
