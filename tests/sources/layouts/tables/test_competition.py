"""The job at the top of docs/tables.md, with its commands as they are written."""

import csv
import re
import shlex
from pathlib import Path

from feedline.system.yamlfile import dump_yaml, parse_yaml, read_yaml
from tests import manual
from tests.cli.running import TINY, feedline, picture
from tests.sources.still_files import write

PAGE = Path(__file__).parents[4] / "docs" / "tables.md"


def run(script, **variables):
    for line in re.findall(r"feedline (.*)", script):
        words = shlex.split(re.sub(r"\$(\w+)", lambda name: str(variables[name[1]]), line))
        outcome = feedline(*words, "--no-pretrained" if words[0] == "init" else "--workers=0")
        assert outcome.status == 0, outcome.err


def rows_of(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def test_five_folds_give_out_of_fold_predictions_and_test_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = "".join(f"im{n},p{n // 2},head,{n % 2}\n" for n in range(20))
    files = {f"{'train' if n < 20 else 'test'}/im{n}.png": picture(n) for n in range(22)}
    files["train.csv"] = f"image_name,patient_id,site,target\n{train}"
    files["test.csv"] = "image_name,patient_id,site\nim21,q,head\nim20,q,foot\n"
    before = sorted(write(tmp_path / "skin", files).rglob("*"))
    _, init, edit, loop = (text for _, text in manual.blocks(PAGE)[:4])

    run(init)
    plan, [shown] = read_yaml(Path("plan.yaml")), parse_yaml(edit, "the page")["train"]
    assert plan["train"][0]["columns"] == shown["columns"]
    plan["train"][0] |= {"holdout": None, "folds": shown["folds"], "repeat": 1}
    quick = {"model": TINY, "stages": [{"steps": 1, "size": 32}], "batch_size": 4}
    Path("plan.yaml").write_text(dump_yaml({key: plan[key] for key in ("task", "train")} | quick))
    for fold in range(5):
        run(loop, fold=fold)

    found = [(fold, row) for fold in range(5) for row in rows_of(f"oof{fold}.csv")]
    numbers = [int(re.search(r"im(\d+)", row["id"])[1]) for _, row in found]
    assert sorted(numbers) == list(range(20))
    assert [int(row["truth"]) for _, row in found] == [n % 2 for n in numbers]
    assert len({(n // 2, fold) for n, (fold, _) in zip(numbers, found, strict=True)}) == 10
    scores = rows_of("test4.csv")
    assert [row["file"] for row in scores] == ["im21", "im20"]
    assert all(abs(float(row["0"]) + float(row["1"]) - 1) < 0.01 for row in scores)
    assert sorted((tmp_path / "skin").rglob("*")) == before
