"""The page's pictures: samples of each stage, and the worst validation mistakes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from feedline.report.wording import stage_summary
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
        worst = [{"id": id_} for id_ in weakest_first(records)]
    else:
        worst = details.get("mistakes", [])
    by_id = {each["id"]: each for each in worst[: MISTAKE_ROWS * count]}
    if not (draws := _find(feed, by_id)):
        return Html()
    if kind == "boxes":
        note = "The true boxes are black and white, and the model's are in colour."
        found = [_detections(feed, draw, by_id[id_], side) for id_, draw in draws.items()]
    else:
        batch = make_aside(PlanFeed(feed.plan, feed.data, training=False), 0, list(draws.values()))
        found = cards(batch, feed.classes, side)
        note = "The records with the lowest scores, as they are given to the model."
        if not records:
            note = "The wrong answers that the model was surest of. Some may be wrong labels."
            found = [card._replace(label=_answer(by_id[card.id])) for card in found]
    return section("Worst mistakes", tag("div.panel", _gallery(found, kind)), note=note)


def _answer(mistake: Mapping[str, Any]) -> str:
    return f"{mistake['label']}, taken for {mistake['guess']} ({mistake['confidence'] or 0:.0%})"


def _find(feed: PlanFeed, ids: Iterable[str]) -> dict[str, Draw]:
    """Those of the ids that are in the plan's validation data, in the order given."""

    def everything() -> Iterator[tuple[str, Draw]]:
        for number, part in enumerate(feed.data.val):
            for record, id_ in enumerate(part.source_ids()):
                yield f"{part.name}:{id_}", Draw(number, record, 0)

    wanted = dict.fromkeys(ids)
    found = {id_: draw for id_, draw in everything() if id_ in wanted} if wanted else {}
    return {id_: found[id_] for id_ in wanted if id_ in found}


def _detections(feed: PlanFeed, draw: Draw, mistake: Mapping[str, Any], side: int) -> Card:
    part = feed.data.val[draw.source]
    with own_generators():
        record = part.draw(draw.record, key_of("val", part.source.ids[part.locate(draw.record)]))
    picture = sized(record.image, side, side)
    scale = picture.width / record.image.shape[1]
    found = zip(mistake["boxes"], mistake["scores"], mistake["labels"], strict=True)
    boxes = [
        Box(
            [scale * c for c in corners],
            class_colour(feed.classes.index(name)),
            f"{name} {score:.0%}",
        )
        for corners, score, name in found
    ]
    for corners in scale * record.boxes:
        ImageDraw.Draw(picture).rectangle(np.add(corners, (-1, -1, 1, 1)).tolist(), outline=BLACK)
        ImageDraw.Draw(picture).rectangle(corners.tolist(), outline=WHITE)
    draw_boxes(picture, named_sparingly(boxes), 14)
    return Card(picture, f"{mistake['missed']} missed, {mistake['false']} false", mistake["id"])


def _gallery(shown: Sequence[Card], kind: str) -> Html:
    def figure(card: Card) -> Html:
        caption = tag("figcaption", card.label, tag("small", card.id))
        return tag("figure", tag("div", image(card.picture, card.label)), caption)

    return tag(f"div.gallery.{kind}", map(figure, shown))
