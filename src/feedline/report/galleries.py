"""The page's pictures: samples of each stage, and the worst validation mistakes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Recipe, Sample
from feedline.order.hashing import key_of
from feedline.order.stream import Draw
from feedline.report.cards import Card, cards, make_aside
from feedline.report.markup import Html, image, panel, section, tag
from feedline.report.results import weakest_first
from feedline.report.wording import stage_summary, title_of, written
from feedline.sources.subset import SourceSubset
from feedline.system.seeding import own_generators

MISTAKE_ROWS = 2
FEWEST_MISTAKES = 6  #: that are shown, where one fills a row


class _Row(NamedTuple):
    samples: int  #: that fill a row of the page
    side: int  #: the longer one of their pictures
    style: str


_LARGE = _Row(4, 400, "large")


def stage_samples(builder: PlanBatchBuilder) -> Html:
    panels = []
    for stage, span in zip(builder.stages, builder.stream.timeline.spans, strict=True):
        row = _LARGE if stage.crops else _row(builder.recipe)
        draws = builder.stream.draws(span.first_step)[: row.samples]
        batch = make_aside(builder, span.first_step, draws)
        note = f"Step {span.first_step:,} · {stage_summary(stage, batch)}"
        shown = cards(builder.recipe, batch, builder.classes, row.side, crops=bool(stage.crops))
        panels.append(panel(str(stage.name), _gallery(shown, row), note=note))
    return section("What the model sees", tag("div.stack", panels), note="The start of each stage.")


def mistakes(builder: PlanBatchBuilder, details: Mapping[str, Any]) -> Html:
    row = _row(builder.recipe)
    if records := details.get("records"):
        worst = [{"id": id_, "figures": records[id_]} for id_ in weakest_first(records)]
        note = "The records with the lowest scores: their data, not the model's output."
        least = 0
    else:
        worst, note = details.get("mistakes", []), builder.recipe.mistakes_note
        least = FEWEST_MISTAKES
    by_id = {each["id"]: each for each in worst[: max(MISTAKE_ROWS * row.samples, least)]}
    found = [
        _mistake(builder, subset, by_id[subset.id(0)], row.side)
        for subset in _find(builder.data.val, by_id)
    ]
    shown = tag("div.panel", _gallery(found, row)) if found else None
    return section("Worst mistakes", shown, note=note)


def _row(recipe: Recipe) -> _Row:
    if not isinstance(recipe, ImageRecipe):
        return _Row(1, 220, "strips")
    return _LARGE if recipe.is_detailed else _Row(8, 192, "small")


def _mistake(
    builder: PlanBatchBuilder, subset: SourceSubset, mistake: Mapping[str, Any], side: int
) -> Card:
    """`subset` has that record alone."""
    if figures := mistake.get("figures"):
        picture = None
        label = ", ".join(f"{title_of(name)} {written(name, v)}" for name, v in figures.items())
    else:
        with own_generators():
            record = subset.draw(0, key_of("val", subset.source.ids[subset.locate(0)]))
        sample = Sample(record, subset, 0, training=False)
        picture, label = builder.recipe.draw_mistake(sample, mistake, builder.classes, side)
    if picture is None:
        alone = PlanBatchBuilder(builder.plan, replace(builder.data, train=[], val=[subset]), False)
        batch = make_aside(alone, 0, [Draw(0, 0, 0)])
        picture = cards(alone.recipe, batch, builder.classes, side)[0].picture
    return Card(picture, label, mistake["id"])


def _find(subsets: Sequence[SourceSubset], ids: Iterable[str]) -> list[SourceSubset]:
    """For each of the ids that `subsets` hold, a subset of that record alone."""
    found: dict[str, SourceSubset | None] = dict.fromkeys(ids)
    for subset in subsets if found else ():
        for index, name in enumerate(subset.source_ids()):
            if (id_ := f"{subset.name}:{name}") in found:
                found[id_] = replace(subset, kept=np.array([subset.locate(index)], np.int32))
    return [subset for subset in found.values() if subset]


def _gallery(shown: Sequence[Card], row: _Row) -> Html:
    def figure(card: Card) -> Html:
        caption = tag("figcaption", card.label, tag("small", card.id))
        return tag("figure", tag("div", image(card.picture, card.label)), caption)

    return tag(f"div.gallery.{row.style}", map(figure, shown))
