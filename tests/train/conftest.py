import pytest

from tests.train.parts import write_boxes, write_colours


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return write_colours(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="session")
def boxes(tmp_path_factory):
    return write_boxes(tmp_path_factory.mktemp("boxes"))
