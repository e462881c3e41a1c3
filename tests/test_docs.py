"""The examples in the README and the docs run as they are written."""

import re
from pathlib import Path

import pytest

from feedline.plan.tasks import TASKS
from feedline.system.yamlfile import parse_yaml, read_yaml
from tests import manual

ROOT = Path(__file__).parents[1]
GUIDE = ROOT / "docs" / "guide"
FIRST_MODEL = GUIDE / "first-model.md"
PAGES = manual.pages(ROOT)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: "/".join(page.parts[-2:]))


each_page = each(PAGES)


@each([page for page in PAGES if page != FIRST_MODEL])
def test_examples_run_and_plans_load(page, tmp_path):
    with manual.working_in(tmp_path):
        manual.run_examples(page, tmp_path)


def test_the_first_model_has_the_plan_shown_and_answers_alike_without_feedline(tmp_path):
    with manual.working_in(tmp_path):
        left = manual.run_examples(FIRST_MODEL, tmp_path)
    [shown] = (text for language, text in manual.blocks(FIRST_MODEL) if language == "yaml")
    assert parse_yaml(shown, "the page") == read_yaml(tmp_path / "plan.yaml")
    scores = dict(zip(left["classes"], left["scores"][0], strict=True))
    assert scores == pytest.approx(left["result"]["top"], abs=1e-3)


@pytest.mark.parametrize("task", TASKS)
def test_a_task_has_a_page_in_the_guide_with_a_small_picture(task):
    assert f"](pictures/{task}.jpg)" in (GUIDE / f"{task}.md").read_text("utf-8")
    assert (GUIDE / "pictures" / f"{task}.jpg").stat().st_size < 90_000


def test_the_readme_leads_to_every_page():
    text = PAGES[0].read_text("utf-8")
    assert [
        page for page in PAGES[1:] if f"]({page.relative_to(ROOT).as_posix()}" not in text
    ] == []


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
