import json
import signal
import subprocess
import sys

import pytest

from tests.fuzzing.sanitize import ROOT, fuzz

# The array claims a row more than it has, which the C code cannot know.
OVERRUN = """
from numpy.lib.stride_tricks import as_strided
from feedline.media import jpeg
from tests.fuzzing.guarded import guarded
from tests.media.jpeg_files import SEEDS

out = as_strided(guarded(({rows}, 43, 3)), (27, 43, 3))
assert jpeg.compiled_decode((SEEDS / "baseline.jpg").read_bytes(), out, 1, (0, 0, 43, 27), False)
"""


def test_damaged_jpegs_and_odd_resamples_touch_only_their_own_memory(tmp_path):
    done = fuzz(tmp_path, rounds=1000)
    assert done.returncode == 0
    counts = json.loads(done.stdout)
    assert min(counts[key] for key in ("JPEGs read", "JPEGs refused", "resamples done")) > 200


@pytest.mark.parametrize(("rows", "codes"), [(27, [0]), (26, [-signal.SIGSEGV, -signal.SIGBUS])])
def test_the_guard_page_stops_an_overrun_by_libjpeg_itself(rows, codes):
    script = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))" + OVERRUN
    done = subprocess.run([sys.executable, "-c", script.format(rows=rows)], cwd=ROOT)
    assert done.returncode in codes
