"""Pictures of simple shapes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from feedline.media.image import Pixels

# The distance of each corner from the centre, going round.
SHAPES = {"circle": [1.0] * 40, "star": [1.0, 0.45] * 5, "triangle": [1.0] * 3}
HEIGHT, WIDTH, CELL = 120, 120, 60  #: of `scenes`

Shapes = list[tuple[str, NDArray[np.float64]]]  #: each with its corners, as indices of pixels


def backdrop(rng: Generator, height: int, width: int, dark: bool) -> Pixels:
    """Soft blotches of colour, on which a bright shape shows if `dark` and a dim one if not."""
    blotches = rng.integers(0, 90, (4, 5, 3), np.uint8) + np.uint8(0 if dark else 165)
    return np.asarray(cv2.resize(blotches, (width, height), interpolation=cv2.INTER_CUBIC))


def draw_shape(
    pixels: Pixels,
    rng: Generator,
    shape: str,
    centre: tuple[float, float],
    radius: float,
    dark: bool,
) -> NDArray[np.float64]:
    """Draw it at a random angle in a colour that suits the backdrop, and give its corners."""
    reach = radius * np.array(SHAPES[shape])
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, len(reach), endpoint=False)
    corners = np.rint(centre + reach[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1))
    cv2.fillPoly(pixels, [corners.astype(np.int32)], shape_colour(rng, dark), cv2.LINE_AA)
    return corners


def shape_colour(rng: Generator, dark: bool) -> list[int]:
    return rng.permutation(
        [255, int(rng.integers(120, 256)), 90] if dark else [0, int(rng.integers(0, 130)), 150]
    ).tolist()


def places(rng: Generator, fewest: int = 2) -> Iterator[tuple[str, tuple[float, float], float]]:
    """A shape, its centre and its radius for some cells of a grid, so that none hides another."""
    cells = [(x, y) for x in range(0, WIDTH, CELL) for y in range(0, HEIGHT, CELL)]
    for corner in rng.permutation(cells)[: rng.integers(fewest, len(cells) + 1)]:
        shape, radius = str(rng.choice(list(SHAPES))), rng.uniform(16, 26)
        x, y = corner + rng.uniform(radius, CELL - radius - 1, 2)
        yield shape, (x, y), radius


def scenes(
    rng: Generator, count: int, dark: bool, fewest: int = 2
) -> Iterator[tuple[str, Pixels, Shapes]]:
    for number in range(count):
        pixels, shapes = backdrop(rng, HEIGHT, WIDTH, dark), []
        for shape, centre, radius in places(rng, fewest):
            shapes.append((shape, draw_shape(pixels, rng, shape, centre, radius, dark)))
        yield f"{number:03d}", pixels, shapes


def write_yolo(folder: Path, split: str, pictures: Iterable[tuple[str, Pixels, str]]) -> None:
    """Each picture comes with its name and the text of its labels."""
    labels = folder / split / "labels"
    labels.mkdir(parents=True)
    for name, pixels, text in pictures:
        save(pixels, labels.with_name("images") / f"{name}.jpg")
        (labels / f"{name}.txt").write_text(text, "utf-8")


def write_yolo_config(folder: Path, classes: Iterable[str], more: str = "") -> None:
    config = f"train: train/images\nval: val/images\nnames: [{', '.join(classes)}]\n"
    (folder / "data.yaml").write_text(config + more, "utf-8")


def yolo_row(label: int, points: NDArray[np.floating]) -> str:
    """`points` is [n, 2], in pixels of a picture of `scenes`' size."""
    return f"{label} {' '.join(f'{x:.5f}' for x in (points / (WIDTH, HEIGHT)).ravel())}\n"


def save(pixels: Pixels, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file, quality=92)
