import os
import signal

from benchmarks.timm_sweep import in_a_fork, train_model, write_data


def test_a_crash_or_an_error_is_reported_and_the_sweep_goes_on():
    crash = in_a_fork(lambda: os.kill(os.getpid(), signal.SIGKILL), 60)
    assert crash == (False, "killed by SIGKILL")
    assert in_a_fork(lambda: {}["a"], 60) == (False, "KeyError: 'a'")
    assert in_a_fork(signal.pause, 0.01) == (False, "still running after 0.01 s")
    assert in_a_fork(lambda: "done", 60) == (True, "done")


def test_a_model_is_trained_at_the_smallest_size(tmp_path):
    write_data(tmp_path)
    assert train_model("test_vit", tmp_path) == "64 × 64"
