import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.report import plans
from tests.report.runs import Page, made_up_run

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]  # fmt: skip

# The policy stops any request before it is sent, and the listener notes it.
WATCH = """<head><meta http-equiv="Content-Security-Policy"
content="default-src 'unsafe-inline' data:"><script>window.asked = [];
addEventListener("securitypolicyviolation", event => asked.push(event.blockedURI))</script>"""

MEASURE = """<script>onload = () => setTimeout(() => document.body.textContent = JSON.stringify(
  Array.from(frames, frame => ({
    requests: frame.asked.length,
    overflows: frame.document.documentElement.scrollWidth > frame.innerWidth,
    broken: [...frame.document.images].filter(image => !image.naturalWidth).length,
    text: frame.document.body.innerText,
  }))), 200)</script>"""

FAULTY = '<!doctype html><head></head><img src="absent.png"><p style="width: 999px">x'


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_on_a_phone_the_page_fits_and_makes_no_request(tmp_path):
    pages = [FAULTY]
    for task in ("classify", "detect", "inpaint", "views"):
        folder, report = made_up_run(task, tmp_path / task)
        report.update(final=True)
        pages.append(Page(folder).html)
    frames = "".join(
        f'<iframe width="340" srcdoc="{html.escape(page.replace("<head>", WATCH))}"></iframe>'
        for page in pages
    )
    (file := tmp_path / "frames.html").write_text(f"<meta charset=utf-8>{frames}{MEASURE}", "utf-8")
    options = [
        f"--user-data-dir={tmp_path / 'profile'}",
        "--virtual-time-budget=5000",
        "--dump-dom",
    ]
    command = ["chromium", *FLAGS, *options, file.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    faulty, *seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
    assert all((faulty["requests"], faulty["overflows"], faulty["broken"]))
    assert [(s["requests"], s["overflows"], s["broken"]) for s in seen] == [(0, False, 0)] * 4
    assert plans.BOLD in seen[0]["text"]
    assert plans.BOLD in seen[1]["text"]
