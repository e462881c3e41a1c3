"""The examples in the README and the docs run as they are written."""

import re
from pathlib import Path

import pytest

from tests import manual

PAGES = manual.pages(Path(__file__).parents[1])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@each_page
def test_python_examples_run_and_plans_load(page, tmp_path):
    with manual.working_in(tmp_path):
        manual.run_examples(page, tmp_path)


@each_page
def test_commands_use_flags_that_exist(page):
    manual.check_commands(page)


@each_page
def test_names_that_are_mentioned_exist(page):
    manual.check_names(page)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{target}#{anchor}"
