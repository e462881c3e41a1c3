import json
import os
import re
import select
import shutil
import sys

import pytest
import torch

from feedline.cli.plans import load_plan
from tests.training import parts
from tests.training.parts import HERE, lines, plan_keys, write_colours
from tests.training.processes import Process, command


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    write_colours(folder / "colours")
    keys = plan_keys("colours", noisy=True, monitor="top5")  # which is 1 from the first epoch on
    (folder / "plan.yaml").write_text(json.dumps(keys))
    return folder / "plan.yaml"


@pytest.fixture(scope="module")
def run(plan):
    """Trained by the command in a process of its own, with its output in `log`."""
    out = plan.with_name("run")
    process = Process(
        command, "train", plan, "--out", out, "--workers=1", log=plan.with_name("log")
    )
    assert process.wait() == 0, process.log.read_text()
    return out


@pytest.fixture
def feedline(capsys, monkeypatch):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", [])
        with pytest.raises(SystemExit) as exit_:
            command(arguments[0], "--workers=0", "--device=cpu", *arguments[1:])
        return exit_.value.code, *capsys.readouterr()

    return call


def test_without_a_terminal_progress_is_plain_lines(run):
    log = run.with_name("log").read_bytes().decode()
    assert not {"\x1b", "\r"} & set(log)
    assert re.search(r"finish epoch 3/4  loss [\d.]+  [\d,]+ images/s  data wait \d+%.* left", log)
    assert "Stage finish begins at step 6. size: [12, 12]" in log
    assert log.endswith(f"are in {run}\n")
    assert (run / "report.html").is_file()


def on_terminal(name, *arguments):
    os.dup2(os.open(name, os.O_WRONLY), 2)
    command(*arguments)


def test_on_a_terminal_there_is_a_bar(plan, tmp_path):
    ours, theirs = os.openpty()
    arguments = [
        "train",
        plan,
        "--out",
        tmp_path / "run",
        "--workers=0",
        "--set=stages.0.epochs=9999",
    ]
    environment = {"TERM": "xterm", "COLUMNS": "100"}
    process = Process(
        on_terminal, os.ttyname(theirs), *arguments, log=tmp_path / "log", environment=environment
    )
    shown, bar = b"", r"main epoch \d+/10001 [^\n]*━[^\n]* loss .* images/s  data wait .* left"
    try:
        while not re.search(bar, shown.decode(errors="ignore")):
            assert process.poll() is None, shown
            if select.select([ours], [], [], 0.1)[0]:
                shown += os.read(ours, 65536)
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_eval_gives_the_figures_of_the_last_or_the_best_model(feedline, run):
    for options, line in (([], lines(run, "val")[-1]), (["--best"], lines(run, "val")[0])):
        status, out, _ = feedline("eval", run, "--json", *options)
        figures = json.loads(out)
        assert (status, len(figures)) == (0, 7)
        assert figures == pytest.approx({name: line[name] for name in figures})
    assert re.search(r"^samples +9$", feedline("eval", run)[1], re.MULTILINE)


def test_eval_takes_other_data_that_lacks_a_class(feedline, plan, run, tmp_path, monkeypatch):
    shutil.copytree(plan.with_name("colours") / "val", tmp_path / "all")
    monkeypatch.chdir(tmp_path)
    right = 0
    for name in ("red", "green", "blue"):
        shutil.copytree(f"all/{name}", f"only-{name}/{name}")
        right += json.loads(feedline("eval", run, "--json", f"--data=only-{name}")[1])["accuracy"]
    assert right / 3 == pytest.approx(lines(run, "val")[-1]["accuracy"])
    out = feedline("eval", run, "--json", "--data", plan.with_name("colours"), "--split=train")[1]
    assert json.loads(out)["samples"] == 21


def test_paths_after_set_are_relative_to_the_working_directory(
    feedline, plan, tmp_path, monkeypatch
):
    data = write_colours(tmp_path / "my data" / "é", val=1)
    monkeypatch.chdir(tmp_path)
    for override in (
        f"train={data}", "train=my data/é", "train=[my data/é]", "train={path: my data/é}",
        "train.0=my data/é", "train[0].path=./my data/é", "train.colours.path=my data/é",
    ):  # fmt: skip
        assert load_plan(plan, [override]).train[0].path == data
    changed = load_plan(plan, ["model.weights=w.pt", "train.0.name=x"])
    assert (changed.model.weights, changed.train[0].name) == (tmp_path / "w.pt", "x")
    assert changed.train[0].path == plan.with_name("colours")
    assert (
        feedline("train", plan, "--set=train=my data/é", "--set=stages=[{steps: 1, size: 4}]")[0]
        == 0
    )
    assert lines(tmp_path / "runs/plan")[-1]["samples"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing.yaml", "missing.yaml"),
        ("train PLAN --set optimizer=adamv", "did you mean"),
        ("train PLAN --set model=resnet188", 'timm has no model "resnet188"; did you mean'),
        ("train PLAN --set model=[red]:x", "model"),
        (f"train PLAN --set model={HERE}:build --set model.depth=1", "depth"),
        ("train PLAN --set train=nowhere", "nowhere"),
        ("train PLAN --set seed", "key=value"),
        ("train PLAN --device gpu", '"gpu" is not a device'),
        ("train PLAN --cache lots", "lots"),
        ("train PLAN --out PLAN", "could not be written"),
        ("train PLAN --out RUN --set seed=1", "seed was 0 and is now 1"),
        ("eval .", "not a run's folder"),
        ("eval RUN --split test", "--split goes with --data"),
        ("eval RUN --data nowhere", "nowhere"),
        ("demo --task clasify", 'did you mean "classify"'),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(
    feedline, plan, run, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    words = [{"PLAN": plan, "RUN": run}.get(word, word) for word in arguments.split()]
    status, out, error = feedline(*words)
    assert (status, out, error.count("Error: ")) == (2, "", 1)
    assert message in error
    assert "Traceback" not in error


def test_a_stopped_run_s_report_is_current(feedline, plan, tmp_path, monkeypatch):
    monkeypatch.setattr(parts.Watched, "watch", parts.signal_at(6))
    changes = f"--set=task={HERE}:Watched", "--set=monitor=loss", "--set=stages.0.epochs=9"
    monkeypatch.setattr("feedline.report.page.TIME_SHARE", 1e-9)
    assert feedline("train", plan, "--out", tmp_path, *changes)[0] == 143
    assert "6 of 33 steps so far" in (tmp_path / "report.html").read_text()


def test_a_device_out_of_memory_names_the_cure(feedline, plan, tmp_path, monkeypatch):
    def watch(batch, training):
        if len(batch.ids) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(parts.Watched, "watch", staticmethod(watch))
    arguments = "train", plan, "--out", tmp_path, f"--set=task={HERE}:Watched", "--set=monitor=loss"
    status, _, error = feedline(*arguments)
    assert (status, "--set micro_batch=N" in error) == (2, True)
    assert feedline(*arguments, "--set=micro_batch=4")[0] == 0


def test_the_demo_learns_and_says_where_its_results_are(feedline, tmp_path):
    status, out, _ = feedline("demo", "--out", tmp_path)
    assert status == 0
    assert str(tmp_path / "classify/run") in out
    last = lines(tmp_path / "classify/run")[-1]
    assert (last["stage"], last["accuracy"] > 0.7) == ("finish", True)


def test_eval_takes_a_model_file_within_its_run_or_alone(feedline, plan, run, tmp_path):
    best = feedline("eval", run, "--best", "--json")[1]
    assert feedline("eval", run / "best.safetensors", "--json")[1] == best
    alone = shutil.copy(run / "best.safetensors", tmp_path)
    assert "name the data with --data" in feedline("eval", alone)[2]
    arguments = "eval", alone, "--json", "--data", plan.with_name("colours")
    assert "--trust-code" in feedline(*arguments)[2]
    assert json.loads(feedline(*arguments, "--trust-code")[1]) == pytest.approx(json.loads(best))


def test_a_runs_folder_resumes_that_run(feedline, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    assert feedline("train", copy)[0] == 0
    assert not list(copy.glob("plan.*.yaml"))
    status, _, error = feedline("train", copy, "--set=optimizer.lr=0.3")
    assert (status, "is finished" in error) == (2, True)
    assert feedline("train", copy, "--set=stages.finish.epochs=3")[0] == 0
    assert lines(copy)[:-2] == lines(run)
    assert feedline("train", copy, "--set=optimizer.lr=0.3", "--overwrite")[0] == 0
    assert max(line["lr"] for line in lines(copy, "train")) == pytest.approx(0.3)


def test_training_on_data_writes_nothing_into_a_folder_that_it_refuses(feedline, plan, tmp_path):
    (tmp_path / "metrics.jsonl").write_text("precious")
    status, _, error = feedline("train", plan.with_name("colours"), "--out", tmp_path)
    assert (status, "another folder" in error) == (2, True)
    assert [file.name for file in tmp_path.iterdir()] == ["metrics.jsonl"]


@pytest.mark.parametrize("earlier", [None, "task: classify\ntrain: other\nstages: {epochs: 1}\n"])
def test_a_refused_overwrite_leaves_the_run_its_plan(feedline, plan, run, tmp_path, earlier):
    file = shutil.copytree(run, tmp_path / "copy") / "init.yaml"
    if earlier:
        file.write_text(earlier)
    arguments = "--out", file.parent, "--overwrite", "--set=nope=1"
    status, _, error = feedline("train", plan.with_name("colours"), *arguments)
    assert (status, "nope" in error) == (2, True)
    assert (file.read_text() if file.exists() else None) == earlier


def test_training_on_data_takes_a_task_and_does_not_resume_another(feedline, plan, tmp_path):
    data, out = plan.with_name("colours"), ["--out", tmp_path, "--workers=0"]
    status, _, error = feedline("train", data, "--task", "unlabelled", *out)
    assert (status, "no loss of its own" in error) == (2, True)
    status, _, error = feedline("train", data, "--task", "classify", *out)
    assert (status, "of the task unlabelled" in error) == (2, True)
    status, _, error = feedline("train", plan, "--task", "detect", *out)
    assert (status, "is a plan, for classify" in error) == (2, True)
