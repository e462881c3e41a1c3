from unittest import mock

import pytest
import torch

from feedline.train import group


@pytest.mark.parametrize(
    ("backend", "error", "leaves"),
    [("nccl", ValueError, False), ("nccl", SystemExit, True), ("gloo", ValueError, True)],
)
def test_a_rank_that_fails_does_not_wait_for_the_others_to_exit(
    monkeypatch, backend, error, leaves
):
    at_exit = []
    monkeypatch.setattr(
        group, "atexit", mock.Mock(register=at_exit.append, unregister=at_exit.remove)
    )
    monkeypatch.setattr(group, "rank_and_world_size", lambda: (1, 2))
    monkeypatch.setattr(group, "dist", mock.Mock(is_initialized=bool, get_backend=lambda: backend))
    with pytest.raises(error), group.Group(torch.device("cpu")).in_step():
        raise error
    assert bool(at_exit) == leaves
