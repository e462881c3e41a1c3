"""Where every call waits, only a few are made one after the other."""

import os
import threading
import time

import pytest

from feedline.sources.recognition import open_source
from tests.sources.recognition.datasets import ROW, labelme_json, mask
from tests.sources.still_files import voc_xml, write

COUNT = 400
RECORDS = {
    "folders": {"train/class{0}/a.jpg": None, "val/class{0}/a.jpg": None},
    "yolo": {"val/{0}.jpg": None, "val/{0}.txt": ROW},
    "voc": {"val/{0}.jpg": None, "val/{0}.xml": voc_xml(("cat", 1, 1, 5, 5), size=(0, 0))},
    "labelme": {"val/{0}.jpg": None, "val/{0}.json": labelme_json()},
    "masks": {"val/images/{0}.jpg": None, "val/masks/{0}.png": mask(1)},
}


@pytest.mark.parametrize("format", RECORDS)
def test_opening_makes_fewer_calls_in_a_row_than_there_are_records(tmp_path, monkeypatch, format):
    def slowly(real):
        def call(path, *arguments, **named):
            if str(path).startswith(str(tmp_path)):
                in_a_row.append(threading.current_thread() is threading.main_thread())
                time.sleep(0.004)
            return real(path, *arguments, **named)

        return call

    in_a_row, files = [], RECORDS[format]
    write(tmp_path, {name.format(n): data for name, data in files.items() for n in range(COUNT)})
    for name in ("stat", "scandir", "open"):
        monkeypatch.setattr(os, name, slowly(getattr(os, name)))
    source = open_source(tmp_path, "val")
    assert (source.format, len(source)) == (format, COUNT)
    assert sum(in_a_row) < COUNT / 2
