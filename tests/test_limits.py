"""Each documented limit refuses a file before that file can cost much memory or time."""

import io
import json
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image

from tests.sources.still_files import coco_content, jpeg, voc_xml, write

# The caps are set once everything is imported, and allow 300 MB and 20 s of CPU on top.
SCRIPT = """
import json, resource, sys, time
import psutil
import feedline as fl
import feedline.tasks.classify

actions = {"plan": fl.Plan.load, "data": lambda path, read=fl.open_source: read(path)[0].image}
memory = psutil.Process().memory_info().vms + (300 << 20)
resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
messages = {}
for name, (kind, path) in json.loads(sys.argv[1]).items():
    try:
        actions[kind](path)
    except Exception as error:
        messages[name] = f"{type(error).__name__}: {error}"
print(json.dumps(messages))
"""


def huge_jpeg():
    data = bytearray(jpeg())
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 20_000, 20_000)
    return bytes(data)


def huge_png():
    stream = io.BytesIO()
    Image.new("RGB", (8, 8)).save(stream, "PNG")
    data = bytearray(stream.getvalue())
    struct.pack_into(">II", data, 16, 20_000, 20_000)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    return bytes(data)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
ENTITIES = "".join(f'<!ENTITY e{n + 1} "&e{n};&e{n};">' for n in range(60))
LAUGHS = f'<!DOCTYPE annotation [<!ENTITY e0 "x">{ENTITIES}]>' + voc_xml(("&e60;", 1, 1, 9, 9))
ROW = "0 0.5 0.5 0.2 0.2\n"
YOLO = {"a.jpg": None, "a.txt": ROW}
PLAN = "task: classify\ntrain: a\nstages: [{epochs: 1, size: %d}]\n"

#: The files, the one that is then blown up with zeros and to what size, and the message.
CASES = {
    "jpeg": ({"cat/a.jpg": huge_jpeg()}, None, "20000 × 20000"),
    "png": ({"cat/a.png": huge_png()}, None, "pixels"),
    "plan size": ({"plan.yaml": PLAN % 32}, ("plan.yaml", 1 << 30), "1 MB"),
    "plan aliases": ({"plan.yaml": ALIASES}, None, "aliases"),
    "plan nesting": ({"plan.yaml": "[" * 100_000}, None, "nested"),
    "plan side": ({"plan.yaml": PLAN % 10**6}, None, "16384"),
    "yolo aliases": (YOLO | {"data.yaml": f"{ALIASES}names: *a60"}, None, "aliases"),
    "yolo yaml": (YOLO | {"data.yaml": "names: [a]\n"}, ("data.yaml", 1 << 30), "1 MB"),
    "yolo labels": (YOLO | {"b.jpg": None, "b.txt": ROW}, ("b.txt", 1 << 30), "16 MB"),
    "yolo names": (YOLO | {"classes.txt": "a\n"}, ("classes.txt", 1 << 30), "16 MB"),
    "yolo class": (YOLO | {"a.txt": f"{ROW}99999999{ROW}"}, None, "line 2"),
    "xml size": ({"a.jpg": None, "a.xml": voc_xml()}, ("a.xml", 1 << 30), "16 MB"),
    "xml entities": ({"a.jpg": None, "a.xml": LAUGHS}, None, "a.xml"),
    "table": (
        {"a.jpg": None, "a.csv": "id,label\n" + "a,x\n" * 30_000},
        ("a.csv", 2 << 30),
        "1,024",
    ),
    "coco": ({"a.jpg": None, "a.json": json.dumps(coco_content())}, ("a.json", 5 << 30), "4,096"),
}


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    jobs = {}
    for name, (files, blown_up, _) in CASES.items():
        root = write(tmp_path_factory.mktemp("limit"), files)
        if blown_up:
            with (root / blown_up[0]).open("r+b") as stream:
                stream.truncate(blown_up[1])  # sparse, so it takes no room
        jobs[name] = ("plan", f"{root}/plan.yaml") if "plan.yaml" in files else ("data", str(root))
    command = [sys.executable, "-c", SCRIPT, json.dumps(jobs)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize("name", CASES)
def test_a_file_over_a_limit_is_refused_under_a_memory_cap(messages, name):
    assert messages[name].startswith(("FeedlineError", "BadRecordError"))
    assert CASES[name][2] in messages[name]
