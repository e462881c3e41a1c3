"""The built-in transforms, by the names that plans give them."""

from feedline.transforms.blur import Blur
from feedline.transforms.colour import ColorJitter, Grayscale, Hsv, Solarize
from feedline.transforms.erase import RandomErase
from feedline.transforms.mixing import Cutmix, Mixup
from feedline.transforms.mosaic import Mosaic
from feedline.transforms.random_affine import RandomAffine
from feedline.transforms.spatial import (
    CenterCrop,
    Flip,
    Letterbox,
    RandomCrop,
    RandomResizedCrop,
    Resize,
    Rot90,
    VerticalFlip,
)
from feedline.transforms.trivial_augment import TrivialAugment

#: These only scale and shift.
CROPS: dict[str, type] = {
    "resize": Resize,
    "center_crop": CenterCrop,
    "random_resized_crop": RandomResizedCrop,
    "random_crop": RandomCrop,
    "letterbox": Letterbox,
}
TURNS: dict[str, type] = {
    "flip": Flip,
    "vflip": VerticalFlip,
    "rot90": Rot90,
    "affine": RandomAffine,
}
COLOURS: dict[str, type] = {
    "hsv": Hsv,
    "color_jitter": ColorJitter,
    "grayscale": Grayscale,
    "blur": Blur,
    "solarize": Solarize,
}
FOR_STILLS: dict[str, type] = {"random_erase": RandomErase, "trivial_augment": TrivialAugment}
#: Each with the method of `Target` that every kind of label must have for it.
MIXES: dict[str, tuple[type, str]] = {
    "mosaic": (Mosaic, "joined"),
    "mixup": (Mixup, "blended"),
    "cutmix": (Cutmix, "pasted"),
}
