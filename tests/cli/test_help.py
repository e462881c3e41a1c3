import subprocess
import sys

from tests.cli.running import feedline

SCRIPT = """
import sys
from typer.main import get_command
from feedline.cli.main import app

for arguments in [["--help"], *([name, "--help"] for name in get_command(app).commands)]:
    app(arguments, prog_name="feedline", standalone_mode=False)
heavy = {"torch", "cv2", "numpy"} & sys.modules.keys()
assert not heavy, heavy
"""


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name in ("demo", "init", "check", "show", "train", "eval", "predict", "export", "bench"):
        assert f"feedline {name}" in done.stdout


def test_the_version_names_the_back_ends():
    status, out, _ = feedline("--version")
    heads = [line.split()[0] for line in out.splitlines()]
    assert (status, heads) == (
        0,
        ["feedline", "torch", "JPEG:", "resampling:", "PNG", "outlines:", "other", "video:"],
    )
