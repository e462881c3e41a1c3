"""A finished run is never passed off as one with other settings."""

import shutil

import pytest
import torch
from PIL import Image

import feedline as fl
from feedline.training.checkpoints.settings_record import changes
from tests.training import parts
from tests.training.parts import assert_identical, lines, train, weights


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


@pytest.fixture(scope="module")
def finished(colours, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    train(parts.plan_keys(colours), run)
    return run


@pytest.fixture(params=["today's", "without settings"])
def run(finished, tmp_path, request):
    run = shutil.copytree(finished, tmp_path / "run")
    if request.param == "without settings":  # as the first release wrote them
        for file in run.glob("checkpoints/*.pt"):
            torch.save({k: v for k, v in torch.load(file).items() if k != "settings"}, file)
    return run


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optimizer": {"name": "sgd", "lr": 0.5}}, "optimizer.lr was 0.1 and is now 0.5"),
        ({"ema": 0.9}, "ema was unset and is now 0.9"),
        ({"schedule": "constant"}, "schedule.name was cosine"),
        ({"val_size": 16}, r"val_size was \[12, 12\] and is now \[16, 16\]"),
        ({"monitor": "loss"}, "monitor was unset"),
    ],
)
def test_other_settings_are_refused_and_change_nothing(colours, run, changes, message):
    before = contents(run)
    with pytest.raises(fl.FeedlineError, match=f"is finished.*{message}.*--overwrite"):
        train(parts.plan_keys(colours, **changes), run)
    assert contents(run) == before


def test_other_validation_data_is_refused_but_moved_data_is_not(colours, run, tmp_path):
    moved = shutil.copytree(colours, tmp_path / "moved")
    assert train(parts.plan_keys(moved, checkpoint_every=5), run)["samples"] == 9
    assert fl.Plan.load(run / "plan.yaml").train[0].path == moved
    (moved / "val/red/0.png").unlink()
    with pytest.raises(fl.FeedlineError, match="the validation data is other data"):
        train(parts.plan_keys(moved), run)


def test_a_run_that_stopped_early_is_finished_until_it_gets_more_patience(colours, tmp_path):
    keys = parts.plan_keys(colours, monitor="top5", early_stop=1)
    train(keys, tmp_path)
    with pytest.raises(fl.FeedlineError, match="is finished"):
        train(keys | {"clip_grad": 1}, tmp_path)
    train(keys | {"early_stop": 9}, tmp_path)
    assert lines(tmp_path)[-1]["step"] == 11


def test_a_trainers_own_arguments_count_too(tmp_path):
    data = [(torch.ones(2, 2), torch.tensor([0, 1]))]
    fl.Trainer(torch.nn.Linear(2, 2), data, lr=0.1, out=tmp_path).fit(2)
    trainer = fl.Trainer(torch.nn.Linear(2, 2), data, lr=0.2, out=tmp_path)
    assert trainer.evaluate(data)["samples"] == 2
    with pytest.raises(fl.FeedlineError, match=r"optimizer.lr was 0.1 and is now 0.2"):
        trainer.fit(2)
    assert trainer.fit(3) == trainer.fit(3)


def overwrite(keys, run):
    return fl.train(fl.Plan(**keys), run, workers=0, device="cpu", overwrite=True)


def test_overwriting_starts_afresh_and_deletes_only_the_runs_own(colours, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    for name in ("notes.txt", "plan.mine.yaml", "plan.1.yaml"):
        (run / name).touch()
    keys = parts.plan_keys(colours, seed=3, stages=[{"epochs": 1, "size": 8}])
    overwrite(keys, run)
    train(keys, tmp_path / "new")
    assert_identical(weights(run), weights(tmp_path / "new"))
    assert (lines(run), parts.checkpoint_steps(run)) == (lines(tmp_path / "new"), [3])
    assert sorted(file.name for file in run.glob("[np]*")) == [
        "notes.txt",
        "plan.mine.yaml",
        "plan.yaml",
    ]
    assert len(list(run.glob("events*"))) == 1


def test_overwriting_loses_nothing_to_a_mistake(colours, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    before, keys = contents(run), parts.plan_keys(colours)
    with pytest.raises(fl.FeedlineError, match="adamv"):
        overwrite(keys | {"optimizer": "adamv"}, run)
    with pytest.raises(fl.FeedlineError, match="which the model starts from"):
        overwrite(keys | {"model": keys["model"] | {"weights": run / "best.safetensors"}}, run)
    assert contents(run) == before
    (run / "checkpoints/.feedline").unlink()
    with pytest.raises(fl.FeedlineError, match="is not a run's folder"):
        overwrite(keys, run)


def test_a_last_validation_that_failed_may_be_put_right(colours, finished, tmp_path):
    keys = parts.plan_keys(colours, val_every=99)
    with pytest.raises(fl.FeedlineError, match="acc"):
        train(keys | {"monitor": "acc"}, tmp_path)
    with pytest.raises(fl.FeedlineError, match=r"is finished.*clip_grad was unset"):
        train(keys | {"clip_grad": 1}, tmp_path)
    assert train(keys | {"monitor": "accuracy", "micro_batch": 2}, tmp_path)["samples"] == 9
    assert_identical(weights(tmp_path), weights(finished))


def test_other_validation_pictures_under_the_same_names_are_refused(colours, finished, tmp_path):
    run, other = shutil.copytree(finished, tmp_path / "r"), shutil.copytree(colours, tmp_path / "o")
    for file in other.glob("val/*/*"):
        Image.new("RGB", (99, 99)).save(file)
    with pytest.raises(fl.FeedlineError, match="the validation files have changed"):
        train(parts.plan_keys(other), run)


def test_masks_may_move_with_their_data_but_not_be_others(tmp_path):
    def places(path, masks=None):
        return {"train.0.path": f"{tmp_path}/{path}"} | (
            {"train.0.masks": f"{tmp_path}/{masks}"} if masks else {}
        )

    (tmp_path / "a/masks").mkdir(parents=True)
    assert not changes(places("a/clips", "a/masks"), places("b/clips", "b/masks"))
    assert not changes(places("a/clips", "gone/masks"), places("a/clips", "b/masks"))
    for before in (places("a/clips"), places("a/clips", "a/masks")):
        assert list(changes(before, places("a/clips", "b/masks"))) == ["train.0.masks"]


def test_code_may_be_copied_but_not_be_other_code(tmp_path):
    for folder, text in {"a": "relu", "copy": "relu", "other": "tanh"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "net.py").write_text(text)
    a, copy, other = ({"model.name": "net:Net", "code": str(f)} for f in sorted(tmp_path.iterdir()))
    assert (list(changes(a, copy)), list(changes(a, other))) == ([], ["code"])


def test_a_run_that_overwrote_says_how_to_go_on_without_deleting_itself(colours, tmp_path, caplog):
    with pytest.raises(fl.FeedlineError, match="acc"):
        overwrite(parts.plan_keys(colours, monitor="acc"), tmp_path)
    assert "leave out --overwrite" in caplog.text


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_finished_run_is_the_same_on_an_archive_of_its_data(colours, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / colours.name, kind, colours)
    figures = train(parts.plan_keys(colours, train=str(colours)), tmp_path / "run")
    moved = parts.plan_keys(colours, train={"path": archive, "local_copy": True})
    assert train(moved, tmp_path / "run") == figures
