"""DINO's ten crops of a photo with their colour changes, as uint8, by each peer's fastest way."""

import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageFilter

from benchmarks.peers.crops import ASPECT, Photos
from benchmarks.peers.stock import endless
from benchmarks.timing import WORKERS, Feed, delivered


class Group(NamedTuple):
    crops: int
    side: int
    area: tuple[float, float]
    blur: float  # this and the next are probabilities
    solarize: float = 0


GROUPS = {
    "first": Group(1, 224, (0.4, 1.0), blur=1),
    "second": Group(1, 224, (0.4, 1.0), blur=0.1, solarize=0.2),
    "local": Group(8, 96, (0.05, 0.4), blur=0.5),
}
JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.2, "hue": 0.1}
JITTER_CHANCE, GREY_CHANCE = 0.8, 0.2
SIGMA = (0.1, 2.0)
TAPS = 9  # too few for the widest blurs, but the usual choice, and quicker than enough


class Crops(Photos):
    """Gives an array for each group."""

    def __init__(self, root: str | Path, blur: Callable[[Any], Any]) -> None:
        from torchvision.transforms import v2

        def transform(group: Group) -> Any:
            steps = [
                v2.RandomResizedCrop(group.side, group.area),
                v2.RandomHorizontalFlip(),
                v2.RandomApply([v2.ColorJitter(**JITTER)], JITTER_CHANCE),
                v2.RandomGrayscale(GREY_CHANCE),
                v2.RandomApply([blur], group.blur),
            ]
            return v2.Compose(
                steps + [v2.RandomSolarize(128, group.solarize)] * (group.solarize > 0)
            )

        super().__init__(root)
        self.transforms = [(transform(group), group.crops) for group in GROUPS.values()]


class TensorCrops(Crops):
    def crop(self, file: Path) -> list[torch.Tensor]:
        from torchvision.io import decode_jpeg, read_file

        image = decode_jpeg(read_file(str(file)), mode="RGB")
        return [torch.stack([make(image) for _ in range(count)]) for make, count in self.transforms]


class PillowCrops(Crops):
    def crop(self, file: Path) -> list[Any]:
        with Image.open(file) as image:
            return [
                np.stack([make(image) for _ in range(count)]) for make, count in self.transforms
            ]


def feed_of(batches: Iterable[Iterable[torch.Tensor]]) -> Feed:
    """Deliver batches that have a uint8 [B, count, 3, H, W] for each group."""
    for batch in batches:
        for crops, group in zip(batch, GROUPS.values(), strict=True):
            if crops.shape[1] != group.crops:
                raise ValueError(f"Expected {group.crops} crops, but there are {crops.shape[1]}.")
            samples = next(delivered([crops], (group.side, group.side)))
        yield samples


def torchvision(root: str, batch_size: int) -> Feed:
    from torchvision.transforms import v2

    dataset = TensorCrops(root, v2.GaussianBlur(TAPS, SIGMA))
    return feed_of(groups for groups, _ in endless(dataset, batch_size))


def pillow(root: str, batch_size: int) -> Feed:
    """With Pillow's own blur, as in DINO's code; torchvision's would go through a tensor."""
    batches = endless(PillowCrops(root, _pillow_blur), batch_size)
    return feed_of([each.movedim(-1, -3) for each in groups] for groups, _ in batches)


def _pillow_blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(*SIGMA)))


def dali(root: str, batch_size: int, cache: bool = False) -> Feed:
    """Its jitter is one matrix, in a fixed order, with hue as a turn in YIQ. That is less work."""
    from nvidia.dali import fn, pipeline_def, types

    def happens(chance: float) -> Any:
        return fn.random.coin_flip(probability=chance, dtype=types.BOOL)

    def around(centre: float, most: float) -> Any:
        return fn.random.uniform(range=(centre - most, centre + most))

    def crop(photos: Any, group: Group) -> Any:
        images = fn.random_resized_crop(
            photos,
            size=(group.side, group.side),
            random_area=group.area,
            random_aspect_ratio=ASPECT,
        )
        images = fn.flip(images, horizontal=fn.random.coin_flip())
        if happens(JITTER_CHANCE):
            factors = {name: around(1, most) for name, most in JITTER.items() if name != "hue"}
            images = fn.color_twist(images, hue=around(0, 360 * JITTER["hue"]), **factors)
        if happens(GREY_CHANCE):
            images = fn.saturation(images, saturation=0.0)
        if happens(group.blur):
            images = fn.gaussian_blur(
                images, window_size=TAPS, sigma=fn.random.uniform(range=SIGMA)
            )
        if group.solarize and happens(group.solarize):
            inverted = [min(level, 255 - level) for level in range(256)]
            images = fn.lookup_table(
                images, keys=list(range(256)), values=inverted, dtype=types.UINT8
            )
        return images

    def load() -> Any:
        if cache:
            decoded = [np.array(Image.open(file)) for file in Photos(root).files]
            return fn.external_source(
                lambda: random.choices(decoded, k=batch_size), layout="HWC", no_copy=True
            )
        files, _ = fn.readers.file(
            file_root=f"{root}/train", random_shuffle=True, initial_fill=batch_size
        )
        return fn.decoders.image(files, device="cpu")

    @pipeline_def(
        batch_size=batch_size, num_threads=WORKERS, device_id=None, enable_conditionals=True
    )
    def crops() -> Any:
        photos = load()
        return tuple(
            fn.stack(*[crop(photos, group) for _ in range(group.crops)])
            for group in GROUPS.values()
        )

    def batches() -> Iterator[list[torch.Tensor]]:
        pipeline = crops()
        while True:
            yield [torch.from_dlpack(each.as_tensor()).movedim(-1, -3) for each in pipeline.run()]

    return feed_of(batches())
