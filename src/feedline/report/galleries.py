"""The page's pictures: samples of each stage, and the worst validation mistakes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import ImageDraw

from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.order.hashing import key_of
from feedline.order.stream import Draw
from feedline.plan.plan import resolved
from feedline.report.cards import Card, cards, make_aside, named_sparingly
from feedline.report.drawing import BLACK, WHITE, Box, class_colour, draw_boxes, sized
from feedline.report.markup import Html, image, panel, section, tag
from feedline.report.results import weakest_first
from feedline.report.wording import stage_summary, title_of, written
from feedline.sources.subset import SourceSubset
from feedline.system.seeding import own_generators

#: By the kind of source: how many samples fill a row of the page, and their pictures' longer side.
ROWS = {"labels": (8, 192), "boxes": (4, 400), "videos": (1, 220), "scenes": (1, 220)}
MISTAKE_ROWS = 2


def stage_samples(builder: PlanBatchBuilder) -> Html:
    kind = resolved(builder.plan).recipe.kind
    count, side = ROWS[kind]
    panels = []
    for stage, span in zip(builder.stages, builder.stream.timeline.spans, strict=True):
        batch = make_aside(builder, span.first_step, builder.stream.draws(span.first_step)[:count])
        note = f"Step {span.first_step:,} · {stage_summary(stage, batch.images.shape[-2:])}"
        panels.append(
            panel(str(stage.name), _gallery(cards(batch, builder.classes, side), kind), note=note)
        )
    return section("What the model sees", tag("div.stack", panels), note="The start of each stage.")


def mistakes(builder: PlanBatchBuilder, details: Mapping[str, Any]) -> Html:
    kind = resolved(builder.plan).recipe.kind
    count, side = ROWS[kind]
    if records := details.get("records"):
        worst = [{"id": id_, "figures": records[id_]} for id_ in weakest_first(records)]
    else:
        worst = details.get("mistakes", [])
    by_id = {each["id"]: each for each in worst[: MISTAKE_ROWS * count]}
    if not (subsets := _find(builder.data.val, by_id)):
        return Html()
    if kind == "boxes":
        note = "The true boxes are black and white, and the model's are in colour."
        found = [
            _detections(subset, by_id[subset.id(0)], builder.classes, side) for subset in subsets
        ]
    else:
        chosen = PlanBatchBuilder(builder.plan, replace(builder.data, val=subsets), training=False)
        batch = make_aside(chosen, 0, [Draw(source, 0, 0) for source in range(len(subsets))])
        drawn = cards(batch, builder.classes, side)
        found = [card._replace(label=_verdict(by_id[card.id])) for card in drawn]
        note = (
            "The records with the lowest scores: their data, not the model's output."
            if records
            else "The wrong answers that the model was surest of. Some may be wrong labels."
        )
    return section("Worst mistakes", tag("div.panel", _gallery(found, kind)), note=note)


def _verdict(mistake: Mapping[str, Any]) -> str:
    if figures := mistake.get("figures"):
        return ", ".join(f"{title_of(name)} {written(name, v)}" for name, v in figures.items())
    return f"{mistake['label']}, taken for {mistake['guess']} ({mistake['confidence'] or 0:.0%})"


def _find(subsets: Sequence[SourceSubset], ids: Iterable[str]) -> list[SourceSubset]:
    """For each of the ids that `subsets` hold, a part of that record alone."""
    found: dict[str, SourceSubset | None] = dict.fromkeys(ids)
    for subset in subsets if found else ():
        for index, name in enumerate(subset.source_ids()):
            if (id_ := f"{subset.name}:{name}") in found:
                found[id_] = replace(subset, kept=np.array([subset.locate(index)], np.int32))
    return [subset for subset in found.values() if subset]


def _detections(
    subset: SourceSubset, mistake: Mapping[str, Any], classes: Sequence[str], side: int
) -> Card:
    with own_generators():
        record = subset.draw(0, key_of("val", subset.source.ids[subset.locate(0)]))
    picture = sized(record.image, side, side)
    scale = picture.width / record.image.shape[1]
    found = zip(mistake["boxes"], mistake["scores"], mistake["labels"], strict=True)
    boxes = [
        Box(
            [scale * c for c in corners],
            class_colour(classes.index(name)),
            f"{name} {score:.0%}",
        )
        for corners, score, name in found
    ]
    draw = ImageDraw.Draw(picture)
    for corners in scale * record.boxes:
        draw.rectangle(np.add(corners, (-1, -1, 1, 1)).tolist(), outline=BLACK, width=3)
        draw.rectangle(corners.tolist(), outline=WHITE)
    draw_boxes(picture, named_sparingly(boxes), 14)
    return Card(picture, f"{mistake['missed']} missed, {mistake['false']} false", mistake["id"])


def _gallery(shown: Sequence[Card], kind: str) -> Html:
    def figure(card: Card) -> Html:
        caption = tag("figcaption", card.label, tag("small", card.id))
        return tag("figure", tag("div", image(card.picture, card.label)), caption)

    return tag(f"div.gallery.{kind}", map(figure, shown))
