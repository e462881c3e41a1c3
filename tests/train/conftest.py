import pytest

from tests.train.parts import write_boxes, write_colours


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    """Drawing it takes longer than these runs. The command's tests have it."""
    monkeypatch.setattr("feedline.report.page.Report.update", lambda self, final: None)


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return write_colours(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="session")
def boxes(tmp_path_factory):
    return write_boxes(tmp_path_factory.mktemp("boxes"))
