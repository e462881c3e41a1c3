import contextlib
import os
import shutil
import signal
import time

import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader, TensorDataset

import feedline as fl
from feedline.models.file import read_model
from tests.training import parts
from tests.training.parts import HERE, assert_identical, checkpoint_steps, lines, train, weights
from tests.training.processes import Process, living


@pytest.fixture(scope="module")
def keys(colours):
    return parts.plan_keys(colours, noisy=True, task=f"{HERE}:Watched", optimizer="adamw", ema=0.9)


@pytest.fixture(scope="module")
def whole(keys, tmp_path_factory):
    """A run that nothing disturbed."""
    run = tmp_path_factory.mktemp("whole")
    train(keys, run)
    return run


@pytest.fixture
def run(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


def train_until(watch, keys, run, error):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(error) as caught:  # noqa: PT012
        patch.setattr(parts.Watched, "watch", watch)
        train(keys, run)
    return caught.value


def assert_same_run(ours, theirs):
    for name in ("model.safetensors", "best.safetensors"):
        assert_identical(weights(ours, name), weights(theirs, name))
    assert lines(ours) == lines(theirs)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def plotted(run, tag):
    return [(each.step, each.value) for each in EventAccumulator(str(run)).Reload().Scalars(tag)]


def test_the_folder_holds_what_the_manual_says(whole):
    names = {"plan.yaml", "metrics.jsonl", "model.safetensors", "best.safetensors", "checkpoints"}
    assert names <= {file.name for file in whole.iterdir()}
    assert checkpoint_steps(whole) == [9, 12]
    card = read_model(whole / "model.safetensors")[1]
    assert (card.model, card.classes) == (f"{HERE}:build", ["blue", "green", "red"])
    assert (card.size, card.step) == ([12, 12], 12)
    assert fl.Plan.load(whole / "plan.yaml").ema == 0.9
    logged = [(line["step"], pytest.approx(line["loss"])) for line in lines(whole, "val")]
    assert plotted(whole, "val/loss") == logged


def test_a_run_that_is_stopped_again_and_again_ends_as_if_it_never_was(keys, whole, tmp_path):
    stops = [  # mid-epoch, in validation, at a stage's last step, after it, at the plan's last step
        (1, signal.SIGTERM, 2), (None, signal.SIGUSR1, 3), (5, signal.SIGINT, 6),
        (7, signal.SIGTERM, 8), (11, signal.SIGUSR1, 12),
    ]  # fmt: skip
    handler = signal.getsignal(signal.SIGINT)
    for step, number, saved in stops:
        stop = train_until(parts.signal_at(step, number), keys, tmp_path, SystemExit)
        assert (stop.code, checkpoint_steps(tmp_path)[-1]) == (128 + number, saved)
    assert signal.getsignal(signal.SIGINT) is handler
    figures = train(keys, tmp_path)
    assert_same_run(tmp_path, whole)
    assert train(keys, tmp_path) == figures
    assert_same_run(tmp_path, whole)


def test_a_detector_that_is_stopped_in_each_stage_ends_as_if_it_never_was(boxes, tmp_path):
    stages = [
        {"epochs": 2, "size": 64, "transforms": ["mosaic", "affine", "mixup", "hsv", "flip"]},
        {"epochs": 2, "transforms": ["letterbox"], "flags": {"l1_loss": True}, "hold_lr": True},
    ]
    keys = parts.detect_keys(boxes, batch_size=2, stages=stages, optimizer="adamw", ema=True)
    keys["schedule"] = {"warmup_epochs": 1}
    train(keys, tmp_path / "whole")
    for stage_start in (0, 6):

        def stop(line, after=stage_start):
            if line["step"] > after:
                os.kill(os.getpid(), signal.SIGTERM)

        with pytest.raises(SystemExit):
            train(keys, tmp_path / "parts", stop)
        assert stage_start < checkpoint_steps(tmp_path / "parts")[-1] < stage_start + 6
    train(keys, tmp_path / "parts")
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_what_was_logged_after_the_checkpoint_is_not_repeated(keys, whole, tmp_path):
    def crash(batch, training):
        if batch.step == 10:
            raise MemoryError

    train_until(staticmethod(crash), keys | {"checkpoint_every": 4}, tmp_path, MemoryError)
    assert (checkpoint_steps(tmp_path), lines(tmp_path)[-1]["step"]) == ([8, 9], 9)
    (tmp_path / "checkpoints/step-0000000009.pt").unlink()
    with (tmp_path / "metrics.jsonl").open("a") as stream:
        stream.write('{"kind": "tra')
    train(keys, tmp_path)
    assert_same_run(tmp_path, whole)
    assert plotted(tmp_path, "train/loss") == plotted(whole, "train/loss")


def test_plain_data_resumes_at_an_epochs_start(tmp_path):
    def trainer(name):
        torch.manual_seed(0)
        data = DataLoader(TensorDataset(torch.randn(9, 3, 4, 4), torch.arange(9) % 2), 3, True)
        model = parts.build(2, dropout=0.3, norm=True)
        keys = {"schedule": {"name": "plateau", "patience": 0}, "lr": 0.1, "device": "cpu"}
        val = [(images, 1 - labels) for images, labels in data]  # on which learning does harm
        return fl.Trainer(model, data, val, out=tmp_path / name, **keys)

    trainer("whole").fit(6)
    first = trainer("parts")
    for _ in range(4):
        first.train_epoch()
    trainer("parts").fit(6)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")
    assert len({line["lr"] for line in lines(tmp_path / "whole", "train")[:5]}) > 1
    assert len(plotted(tmp_path / "parts", "val/loss")) == 6
    with pytest.raises(fl.FeedlineError, match="Another run has written"):
        first.train_epoch()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"batch_size": 8}, r"stages\[0\].batch_size was 7 and is now 8"),
        ({"stages": [{"epochs": 2, "size": 8, "transforms": []}] * 2}, r"stages\[0\].transforms"),
        ({"task": "classify"}, "The task changed from .*Watched to classify"),
        ({"model": f"{HERE}:twin"}, "The model changed from .*build to .*twin"),
        ({"model": {"name": f"{HERE}:build", "norm": True}}, "model's `args` changed"),
        ({"optimizer": "sgd"}, "The optimizer changed from AdamW to SGD"),
        ({"optimizer": {"name": "adamw", "decay_biases": False}}, "groups changed"),
    ],
)
def test_another_plan_is_refused_by_name_and_changes_nothing(keys, run, changes, message):
    before = contents(run)
    with pytest.raises(fl.FeedlineError, match=f"cannot be resumed.*{message}"):
        train(keys | changes, run)
    assert contents(run) == before


def test_another_network_is_refused(keys, run):
    loader = fl.Loader(fl.Plan(**keys), workers=0)
    with pytest.raises(fl.FeedlineError, match=r"model is another one: it differs in 0\.weight"):
        fl.Trainer(parts.build(3, width=5, norm=True), loader, out=run)


def test_data_may_move_but_not_change(keys, colours, run, tmp_path):
    moved = shutil.copytree(colours, tmp_path / "moved")
    keys = keys | {"train": [{"path": str(moved), "name": "colours"}]}
    assert train(keys, run)["samples"] == 9
    (moved / "train/red/0.png").rename(moved / "train/red/x.png")
    with pytest.raises(fl.FeedlineError, match='source "colours": its file names changed'):
        train(keys, run)


@pytest.mark.parametrize("longer", [True, False])
def test_a_plan_may_grow_and_the_earlier_one_is_kept(keys, run, caplog, longer):
    first, last = keys["stages"]
    stages = [first, last | {"epochs": 3}] if longer else [first, last, {"epochs": 1, "size": 6}]
    earlier, logged = (run / "plan.yaml").read_text(), lines(run)
    with caplog.at_level("INFO", "feedline"):
        train(keys | {"stages": stages}, run)
    assert "From step 12 on, the run and its schedule follow the new one" in caplog.text
    assert (run / "plan.1.yaml").read_text() == earlier
    assert (lines(run)[:-2], lines(run)[-1]["step"]) == (logged, 14)


@pytest.mark.parametrize(
    "name", ["plan.yaml", "metrics.jsonl", "model.safetensors", "checkpoints/step-1.pt"]
)
def test_somebody_elses_files_are_not_overwritten(keys, tmp_path, name):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / name).write_text("precious")
    for _ in range(2):
        with pytest.raises(fl.FeedlineError, match="another folder"):
            train(keys, tmp_path)
    assert (tmp_path / name).read_text() == "precious"


def test_a_run_that_died_before_its_first_checkpoint_starts_again(keys, whole, tmp_path):
    train_until(staticmethod(lambda batch, training: 1 / 0), keys, tmp_path, ZeroDivisionError)
    train(keys, tmp_path)
    assert_same_run(tmp_path, whole)


@pytest.mark.parametrize("damage", ["empty", "cut", "one bit"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(keys, whole, run, caplog, damage):
    file = run / "checkpoints/step-0000000012.pt"
    data = bytearray(file.read_bytes())
    kernel = torch.load(file)["learner"]["model"]["weights"]["0.weight"]
    data[data.index(kernel.numpy().tobytes())] ^= 1
    file.write_bytes({"empty": b"", "cut": data[:-100], "one bit": data}[damage])
    train(keys, run)
    assert "step-0000000012.pt is damaged" in caplog.text
    assert_same_run(run, whole)


def test_a_checkpoint_of_a_later_format_is_refused(keys, run):
    torch.save({"format": 2}, run / "checkpoints/step-0000000012.pt")
    with pytest.raises(fl.FeedlineError, match="needs a newer feedline"):
        train(keys, run)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
@pytest.mark.parametrize("name", ["step-0000000009.pt", "model.safetensors", "events.out"])
def test_a_full_disk_is_reported_and_loses_nothing(keys, whole, tmp_path, name):
    def fill(batch, training):
        if batch.step == 7:
            if name == "events.out":
                (link := next(tmp_path.glob("events.out*"))).unlink()
            else:
                link = tmp_path / ("checkpoints" if ".pt" in name else "") / f".{name}.partial"
            link.symlink_to("/dev/full")

    error = train_until(staticmethod(fill), keys, tmp_path, fl.FeedlineError)
    assert name in str(error)
    assert "No space left" in str(error)
    assert read_model(tmp_path / "model.safetensors")[1].step == 6
    assert not list(tmp_path.rglob("*.partial"))
    train(keys, tmp_path)
    assert_same_run(tmp_path, whole)


def test_a_lock_that_cannot_be_opened_is_named(keys, tmp_path):
    (tmp_path / ".lock").mkdir()
    with pytest.raises(fl.FeedlineError, match="could not be written"):
        train(keys, tmp_path)


def hold_the_lock(keys, run):
    def fork_and_hang(line):
        if os.fork():
            (run / "held").touch()
        time.sleep(240)

    train(keys, run, fork_and_hang)


def test_the_lock_refuses_a_second_run_and_dies_with_its_holder(keys, whole, tmp_path):
    run = tmp_path / "run"
    holder = Process(hold_the_lock, keys, run, log=tmp_path / "log")
    while not (run / "held").exists():
        assert holder.poll() is None, holder.log.read_text()
        time.sleep(0.01)
    children = psutil.Process(holder.pid).children()
    try:
        with pytest.raises(fl.FeedlineError, match="Another run is using"):
            train(keys, run)
        holder.kill()
        holder.wait()
        train(keys, run)
        assert living(children)
    finally:
        holder.kill()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
    assert_same_run(run, whole)


@pytest.mark.parametrize("changed", [False, True])
def test_the_best_is_forgotten_only_when_the_validation_data_changes(
    colours, tmp_path, caplog, changed
):
    def run(epochs, val):
        stages = [{"epochs": epochs, "size": 8}]
        keys = parts.plan_keys(colours, stages=stages, val=str(val), schedule="constant")
        train(keys | {"monitor": "samples"}, tmp_path / "run")

    run(1, colours)
    copy = shutil.copytree(colours, tmp_path / "copy")
    if changed:
        (copy / "val/red/0.png").unlink()  # so that the monitored figure is worse
    run(2, copy)
    assert read_model(tmp_path / "run/best.safetensors")[1].step == (6 if changed else 3)
    assert ("The validation data has changed" in caplog.text) == changed


def test_a_bad_file_may_be_mended_for_a_resume_but_a_sound_one_may_not_change(colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    bad, sound = data / "train/red/0.png", data / "train/red/1.png"

    def run(epochs):
        train(parts.plan_keys(data, stages=[{"epochs": epochs, "size": 8}]), tmp_path / "run")

    whole = bad.read_bytes()
    bad.write_bytes(whole[:50])
    run(1)
    bad.write_bytes(whole)
    run(2)
    sound.write_bytes(sound.read_bytes() + b"\0")
    with pytest.raises(fl.FeedlineError, match=r"contents changed in 1 of .*red/1\.png"):
        run(3)
