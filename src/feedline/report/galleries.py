"""The page's pictures: samples of each stage, and the worst validation mistakes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import ImageDraw

from feedline.loader.plan_feed import PlanFeed
from feedline.order.hashing import key_of
from feedline.order.stream import Draw
from feedline.plan.plan import resolved
from feedline.report.cards import Card, cards, make_aside, named_sparingly
from feedline.report.drawing import BLACK, WHITE, Box, class_colour, draw_boxes, sized
from feedline.report.markup import Html, image, panel, section, tag
from feedline.report.results import weakest_first
from feedline.report.wording import stage_summary, title_of, written
from feedline.sources.part import Part
from feedline.system.seeding import own_generators

#: By the kind of source: how many samples fill a row of the page, and their pictures' longer side.
ROWS = {"labels": (8, 192), "boxes": (4, 400), "videos": (1, 220), "scenes": (1, 220)}
MISTAKE_ROWS = 2


def stage_samples(feed: PlanFeed) -> Html:
    kind = resolved(feed.plan).recipe.kind
    count, side = ROWS[kind]
    panels = []
    for stage, span in zip(feed.stages, feed.stream.timeline.spans, strict=True):
        batch = make_aside(feed, span.first_step, feed.stream.draws(span.first_step)[:count])
        note = f"Step {span.first_step:,} · {stage_summary(stage, batch.images.shape[-2:])}"
        panels.append(
            panel(str(stage.name), _gallery(cards(batch, feed.classes, side), kind), note=note)
        )
    return section("What the model sees", tag("div.stack", panels), note="The start of each stage.")


def mistakes(feed: PlanFeed, details: Mapping[str, Any]) -> Html:
    kind = resolved(feed.plan).recipe.kind
    count, side = ROWS[kind]
    if records := details.get("records"):
        worst = [{"id": id_, "figures": records[id_]} for id_ in weakest_first(records)]
    else:
        worst = details.get("mistakes", [])
    by_id = {each["id"]: each for each in worst[: MISTAKE_ROWS * count]}
    if not (parts := _find(feed.data.val, by_id)):
        return Html()
    if kind == "boxes":
        note = "The true boxes are black and white, and the model's are in colour."
        found = [_detections(part, by_id[part.id(0)], feed.classes, side) for part in parts]
    else:
        chosen = PlanFeed(feed.plan, replace(feed.data, val=parts), training=False)
        batch = make_aside(chosen, 0, [Draw(source, 0, 0) for source in range(len(parts))])
        drawn = cards(batch, feed.classes, side)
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


def _find(parts: Sequence[Part], ids: Iterable[str]) -> list[Part]:
    """For each of the ids that `parts` hold, a part of that record alone."""
    found: dict[str, Part | None] = dict.fromkeys(ids)
    for part in parts if found else ():
        for index, name in enumerate(part.source_ids()):
            if (id_ := f"{part.name}:{name}") in found:
                found[id_] = replace(part, kept=np.array([part.locate(index)], np.int32))
    return [part for part in found.values() if part]


def _detections(part: Part, mistake: Mapping[str, Any], classes: Sequence[str], side: int) -> Card:
    with own_generators():
        record = part.draw(0, key_of("val", part.source.ids[part.locate(0)]))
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
