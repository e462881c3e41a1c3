import numpy as np
import pytest
from PIL import Image

from feedline.report.drawing import class_colour, fitted, font
from feedline.tasks.common.annotating import annotate

GREY = np.full((200, 300, 3), 90, np.uint8)


def annotated(pixels, prediction, classes=()):
    annotate(picture := Image.fromarray(pixels), prediction, classes)
    return np.array(picture)


def labelled(name):
    return annotated(GREY, {"label": name, "score": 0.5, "top": {name: 0.5}})


def test_a_box_is_outlined_where_it_lies_in_its_class_s_colour():
    prediction = {"boxes": [[50, 80, 150, 180]], "scores": [0.9], "labels": ["dog"]}
    drawn = annotated(GREY, prediction, ["cat", "dog"])
    across = np.flatnonzero((drawn[130] == class_colour(1)).all(1))
    assert across.tolist() == [50, 51, 148, 149]
    assert (drawn[179, 50:150] == class_colour(1)).all()
    assert (drawn[180:] == 90).all()
    assert (GREY == 90).all()


def test_accents_are_drawn_as_themselves():
    pictures = [annotated(GREY, {"label": n, "score": 1}, [n]).tobytes() for n in "cčćЖя"]
    assert len(set(pictures)) == 5


@pytest.mark.parametrize("name", ["<b>x</b>", "$x^$", "two\nlines", "caf\udce9", "long " * 200, ""])
def test_any_name_is_one_line_in_the_corner(name):
    changed = (labelled(name) != GREY).any(2)
    assert changed[0, 0]
    assert not changed[30:].any()


@pytest.mark.parametrize("box", [[-1e9, -5, 1e30, 500], [9, 9, 9, 9], [9, 9, 2, 2], [np.nan] * 4])
@pytest.mark.parametrize("pixels", [GREY, GREY[:1, :1]])
def test_odd_boxes_and_tiny_pictures_are_drawn(box, pixels):
    drawn = annotated(pixels, {"boxes": [box], "scores": [1], "labels": ["a"]})
    assert (drawn.shape, drawn.dtype) == (pixels.shape, np.uint8)


def test_long_text_loses_its_middle():
    text = fitted("flowers:train/" + "x" * 99 + "/17.jpg", 12, 150)
    assert text.startswith("flower")
    assert text.endswith("/17.jpg")
    assert 130 < font(12).getlength(text) <= 150


@pytest.mark.parametrize("prediction", [{"label": "a"}, {"label": 7}, {"boxes": [[0, 0, 9, 9]]}])
def test_a_user_s_task_need_not_give_scores_or_names(prediction):
    changed = (annotated(GREY, prediction) != GREY).any(2)
    assert changed[0, 0]
    assert not changed[30:].any()
