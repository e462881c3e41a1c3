"""The data side of view synthesis."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.geometry.affine import Affine, Size, bounds
from feedline.geometry.view import Transform
from feedline.geometry.warping import reading_size, undistort_frame, warp_frame, warp_intrinsics
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.recipe import Defaults, Recipe, Rows
from feedline.loader.recipes.sequences import Layers, SequenceRecipe, require_files
from feedline.sources.layouts.scenes.layout import Scenes
from feedline.sources.subset import SourceSubset
from feedline.tasks.views.choosing import ChooseViews
from feedline.transforms.colour import ColorJitter, Hsv
from feedline.transforms.reel import Reel
from feedline.transforms.spatial import CenterCrop, Letterbox, RandomResizedCrop, Resize


@dataclass(kw_only=True, eq=False)
class ViewsBatch(Batch):
    """`images` are [B, V, 3, H, W]: the inputs, and then the targets."""

    inputs: int  #: how many of the V views
    c2w: torch.Tensor  #: float32 [B, V, 4, 4], camera to world, OpenCV axes
    #: float32 [B, V, 4]: fx, fy, cx, cy in output pixels; the first one's centre is (0.5, 0.5).
    intrinsics: torch.Tensor
    frame_indices: torch.Tensor  #: int64 [B, V]
    camera_indices: torch.Tensor  #: int64 [B, V]
    #: float32 [B, V, 1, H, W], 0 where unknown, if any source of the plan has depth.
    depth: torch.Tensor | None
    extras: dict[str, torch.Tensor]  #: [B, …] each
    has_extras: dict[str, torch.Tensor]  #: bool [B] each; the extras of the others are 0

    def rays(self) -> torch.Tensor:
        """float32 [B, V, 6, H, W]: Plücker coordinates (o × d, d) of each pixel, with unit d."""
        height, width = self.images.shape[-2:]
        fx, fy, cx, cy = self.intrinsics[..., None, None, None].unbind(2)
        x = (torch.arange(width, device=fx.device) + 0.5 - cx) / fx
        y = (torch.arange(height, device=fx.device)[:, None] + 0.5 - cy) / fy
        # A matrix product would lose precision under autocast.
        right, down, forward, origin = self.c2w[:, :, :3, :, None, None].unbind(3)
        d = right * x + down * y + forward
        d = d * (d * d).sum(2, keepdim=True).rsqrt()
        return torch.cat([torch.linalg.cross(origin, d, dim=2), d], 2)


@dataclass(frozen=True)
class ViewsRecipe(SequenceRecipe):
    kind = "scenes"
    chooser = "views"
    required = ("intrinsics", "c2w")
    transforms: ClassVar[Mapping[str, type]] = {
        "views": ChooseViews,
        "resize": Resize,
        "center_crop": CenterCrop,
        "random_resized_crop": RandomResizedCrop,
        "letterbox": Letterbox,
        "hsv": Hsv,
        "color_jitter": ColorJitter,
    }
    refusals: ClassVar[Mapping[str, str]] = {
        "flip": "a pose and four intrinsics cannot express a mirror image",
        **dict.fromkeys(
            ("affine", "trivial_augment"), "four intrinsics cannot express rotation or shear"
        ),
        **dict.fromkeys(
            ("mosaic", "mixup", "cutmix"), "four intrinsics cannot express several scenes at once"
        ),
    }
    fit = CenterCrop()

    depth: bool = False  #: whether any source has it
    #: The shape and type of each of the sources' extras.
    extras: Mapping[str, tuple[torch.Size, torch.dtype]] = field(default_factory=dict)

    def defaults(self, model: str | None) -> Defaults:
        return Defaults((256, 256), ["views", "center_crop"], ["center_crop"])

    def for_sources(self, subsets: Sequence[SourceSubset]) -> Recipe:
        require_files(subsets, Scenes, "scenes")
        sources: list[Any] = [subset.source for subset in subsets]
        extras = {
            name: (tensor.shape, tensor.dtype)
            for source in reversed(sources)
            for name, tensor in _first_extras(source).items()
        }
        return ViewsRecipe(any(source.has_depth for source in sources), extras)

    def paint(self, reel: Reel, out: NDArray[np.uint8]) -> None:
        for number in dict.fromkeys(reel.choice.cameras):
            camera = reel.record.cameras[number]
            views = [at for at, each in enumerate(reel.choice.cameras) if each == number]
            frames = [reel.choice.frames[at] for at in views]
            size = reading_size(camera.size, reel.size, reel.matrix, out.shape[1:3])
            read = camera.read if reel.piece is None else camera.read_exactly
            pictures = read(frames, size, reel.cache)
            for at, frame, pixels in zip(views, frames, pictures, strict=True):
                if (distortion := camera.distortion[frame]).any():
                    lens = _intrinsics(camera, frame, reel.size)
                    undistort_frame(pixels, lens, distortion, reel.size, reel.matrix, out[at])
                else:
                    warp_frame(pixels, reel.size, reel.matrix, out[at])

    def layers(self, reel: Reel) -> Layers:
        cameras = (reel.record.cameras[number] for number in reel.choice.cameras)
        shots = list(zip(cameras, reel.choice.frames, strict=True))
        c2w = np.array([camera.c2w[frame] for camera, frame in shots])
        layers = {
            "c2w": np.linalg.inv(c2w[0]) @ c2w if reel.choice.relative else c2w,
            "intrinsics": [_intrinsics(camera, frame, reel.size) for camera, frame in shots],
        }
        if any(camera.has_depth for camera, _ in shots):
            unknown = np.zeros((1, 1), np.float32)
            layers["depth"] = [
                camera.depth([frame], reel.cache)[0] if camera.has_depth else unknown
                for camera, frame in shots
            ]
        return layers

    def complete(self, reel: Reel, done: dict[str, NDArray[Any]], rows: Rows) -> None:
        if self.depth and "depth" not in done:
            rows("depth", done["frames"].shape[:3], np.float32)[...] = 0
        for name, tensor in reel.record.extras.items():
            shape, dtype = self.extras[name]
            if (tensor.shape, tensor.dtype) != (shape, dtype):
                raise FeedlineError(
                    f"extras.{name} of {reel.record.file} is {tensor.dtype} {list(tensor.shape)}, "
                    f"but the first scene's is {dtype} {list(shape)}; a batch needs them alike."
                )

    def collate(
        self,
        marks: Sequence[Reel],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Transform],
        classes: int,
        **common: Any,
    ) -> ViewsBatch:
        found = [reel.record.extras for reel in marks]
        extras = {
            name: torch.stack(
                [own[name] if name in own else torch.zeros(shape, dtype=dtype) for own in found]
            )
            for name, (shape, dtype) in self.extras.items()
        }
        return ViewsBatch(
            images=torch.from_numpy(arrays["frames"]).movedim(-1, -3),
            inputs=marks[0].choice.inputs,
            c2w=torch.from_numpy(arrays["c2w"]),
            intrinsics=torch.from_numpy(arrays["intrinsics"]),
            frame_indices=torch.tensor([reel.choice.frames for reel in marks]),
            camera_indices=torch.tensor([reel.choice.cameras for reel in marks]),
            depth=torch.from_numpy(arrays["depth"]).unsqueeze(2) if "depth" in arrays else None,
            extras=extras,
            has_extras={name: torch.tensor([name in own for own in found]) for name in extras},
            **common,
        )

    def sample_bytes(self, size: Size, transforms: Sequence[Any]) -> int:
        return transforms[0].frames * (size[0] * size[1] * (3 + 4 * self.depth) + 80)


def _intrinsics(camera: Any, frame: int, canvas: Size) -> NDArray[Any]:
    """A camera of another size than the scene's first is stretched to that one's canvas."""
    return warp_intrinsics(camera.intrinsics[frame], Affine.crop(bounds(camera.size), canvas))


def _first_extras(source: Scenes) -> dict[str, torch.Tensor]:
    for scene in source:
        with suppress(BadRecordError):  # reported when the scene is drawn
            return scene.extras
    return {}
