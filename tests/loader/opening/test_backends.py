import logging
import subprocess
import sys

import av
import pytest
from PIL import features

from feedline.geometry import resample
from feedline.loader.opening import backends
from feedline.media import jpeg


@pytest.fixture
def warnings_of_two_calls(caplog):
    def call():
        backends.warn_if_slow.cache_clear()
        with caplog.at_level(logging.WARNING, "feedline"):
            backends.warn_if_slow()
            backends.warn_if_slow()
        return caplog.messages

    return call


def test_the_back_ends_are_listed_with_their_versions_without_importing_torch():
    script = (
        "import sys; from feedline.loader.opening.backends import describe; "
        "print(*describe()); assert 'torch' not in sys.modules"
    )
    text = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert f"libjpeg-turbo {features.version('libjpeg_turbo')}" in text
    assert f"PyAV {av.__version__}" in text


def test_the_fastest_back_ends_give_no_warning(monkeypatch, warnings_of_two_calls):
    monkeypatch.setattr(jpeg, "OWN_HUFFMAN", True)
    assert warnings_of_two_calls() == []


def test_an_install_without_a_compiler_gives_one_warning(monkeypatch, warnings_of_two_calls):
    monkeypatch.setattr(jpeg, "compiled_decode", None)
    monkeypatch.setattr(resample, "kernels", None)
    monkeypatch.setitem(sys.modules, "feedline.media._jpeg", None)
    (message,) = warnings_of_two_calls()
    assert "install a C compiler" in message
    assert "Pillow" not in message
    assert sum("(slower)" in line for line in backends.describe()) == 2


@pytest.mark.parametrize(("name", "value"), [("OWN_HUFFMAN", False), ("compiled_decode", None)])
def test_an_unknown_jpeg_library_gives_one_warning(monkeypatch, warnings_of_two_calls, name, value):
    monkeypatch.setattr(jpeg, name, value)
    (message,) = warnings_of_two_calls()
    assert "install a Pillow wheel" in message
