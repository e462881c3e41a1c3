"""The examples, on two ranks and with stops on the way, against one process that never stops."""

import pytest

from tests.loader.example_runs import assert_as_if_undisturbed, needs_fork, run_on_two_ranks
from tests.loader.toys import ROOT

pytestmark = needs_fork

EXAMPLES = ["plain_loop", "with_accelerate", "with_lightning", "with_transformers"]
SCRIPTS = [ROOT / "examples" / f"{name}.py" for name in EXAMPLES]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("examples")
    run_on_two_ranks(SCRIPTS, out)
    return out


@pytest.mark.parametrize("script", SCRIPTS, ids=EXAMPLES)
def test_two_ranks_that_resume_see_every_sample_once_and_reach_the_same_weights(script, results):
    assert_as_if_undisturbed(script, results)
