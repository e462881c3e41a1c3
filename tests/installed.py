"""Check an installed wheel: it takes the fast path, runs every demo, and names missing extras.

`make wheel-test` and cibuildwheel run it with a Python that has the wheel without extras.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import feedline
from feedline.plan.tasks import TASKS


def run(folder, *arguments, status=0):
    command = [sys.executable, "-m", "feedline", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


def main(folder):
    assert Path(feedline.__file__).is_relative_to(sys.prefix), feedline.__file__
    print(version := run(folder, "--version"))
    assert "slower" not in version
    for task in TASKS:
        assert "slower" not in run(folder, "demo", "--task", task)
        print(f"demo {task}: passed", flush=True)
    Path(folder, "train.parquet").write_bytes(b"PAR1")
    plan, model = "feedline-demo/classify/plan.yaml", "model=transformers/facebook/dinov2-small"
    needs = {
        "parquet": ["init", "train.parquet"],
        "cloud": ["init", "http://127.0.0.1:9/data.zip"],
        "transformers": ["train", plan, "--set", model, "--out", "run"],
        "onnx": ["export", "feedline-demo/classify/run"],
    }
    for extra, arguments in needs.items():
        assert f"feedline[{extra}]" in (said := run(folder, *arguments, status=2)), said
    print(f"named when missing: {', '.join(needs)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
