import pytest

from tests.training.parts import write_boxes, write_colours


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    """Drawing it takes longer than these runs. The command's tests have it."""
    monkeypatch.setattr("feedline.report.page.Report.update", lambda self, final: None)


@pytest.fixture(autouse=True)
def _on_the_cpu(request, monkeypatch):
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr("torch.cuda.is_available", lambda: False)
        monkeypatch.setattr("torch.mps.is_available", lambda: False)


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return write_colours(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="session")
def boxes(tmp_path_factory):
    return write_boxes(tmp_path_factory.mktemp("boxes"))
