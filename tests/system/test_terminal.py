import os
import subprocess
import sys

SCRIPT = """
from feedline.system.terminal import log, showing_the_log
with showing_the_log():
    log.info("[red]a[/b] :smile:")
    log.warning("b")
raise SystemExit(130)
"""


def test_names_are_not_taken_for_markup():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("", "[red]a[/b] :smile:\nWarning: b\n")


def test_a_reader_that_has_gone_does_not_end_the_run():
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([sys.executable, "-c", SCRIPT], stderr=writer).returncode == 130
    os.close(writer)
