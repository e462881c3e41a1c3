"""The data side of view synthesis."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from feedline.errors import BadRecordError, FeedlineError
from feedline.geometry.affine import Affine, Size, bounds
from feedline.geometry.tile import IMAGES, Tile
from feedline.geometry.view import Targets, Transform, View
from feedline.geometry.warping import reading_size, undistort_frame, warp_frame, warp_intrinsics
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.recipe import Defaults, Recipe, Rows, Sample
from feedline.loader.recipes.sequences import SequenceRecipe, blank_row, require_files
from feedline.media.cache import PixelCache
from feedline.sources.layouts.scenes.layout import Scenes
from feedline.sources.subset import SourceSubset
from feedline.targets.cameras import Cameras
from feedline.targets.frames import DEPTH, PICTURES, FrameLayer
from feedline.tasks.views.choosing import ChooseViews
from feedline.transforms.spatial import CenterCrop
from feedline.transforms.table import COLOURS, CROPS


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
    transforms: ClassVar[Mapping[str, type]] = {"views": ChooseViews, **CROPS, **COLOURS}
    refusals: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(
            ("flip", "vflip"), "a pose and four intrinsics cannot express a mirror image"
        ),
        **dict.fromkeys(
            ("affine", "rot90", "trivial_augment"),
            "four intrinsics cannot express rotation or shear",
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

    def layers(self, sample: Sample, cache: PixelCache | None) -> dict[str, FrameLayer]:
        paint = partial(_paint, sample, cache)
        layers = {IMAGES: PICTURES._replace(frames=sample.choice.frames, read=paint)}
        if any(camera.has_depth for camera, _ in _shots(sample)):
            unknown = np.zeros((1, 1), np.float32)
            layers["depth"] = DEPTH.holding(
                [
                    camera.depth([frame], cache)[0] if camera.has_depth else unknown
                    for camera, frame in _shots(sample)
                ]
            )
        return layers

    def targets_of(self, sample: Sample) -> Targets:
        shots = _shots(sample)
        c2w = np.array([camera.c2w[frame] for camera, frame in shots])
        lenses = np.array([_intrinsics(*shot, sample.record.size) for shot in shots])
        relative = sample.choice.relative
        return {"cameras": Cameras(lenses, np.linalg.inv(c2w[0]) @ c2w if relative else c2w)}

    def render(self, view: View, rows: Rows) -> dict[str, NDArray[Any]]:
        painted, scene = super().render(view, rows), view.targets["frames"].record
        if self.depth and "depth" not in painted:
            blank_row("depth", DEPTH, painted[IMAGES], rows)
        for name, tensor in scene.extras.items():
            shape, dtype = self.extras[name]
            if (tensor.shape, tensor.dtype) != (shape, dtype):
                raise FeedlineError(
                    f"extras.{name} of {scene.file} is {tensor.dtype} {list(tensor.shape)}, "
                    f"but the first scene's is {dtype} {list(shape)}; a batch needs them alike."
                )
        return painted

    def collate(
        self,
        targets: Sequence[Targets],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Transform],
        classes: int,
        **common: Any,
    ) -> ViewsBatch:
        chosen = [each["frames"].choice for each in targets]
        cameras = Cameras.collate([each["cameras"] for each in targets], classes, mixed=False)
        found = [each["frames"].record.extras for each in targets]
        extras = {
            name: torch.stack(
                [own[name] if name in own else torch.zeros(shape, dtype=dtype) for own in found]
            )
            for name, (shape, dtype) in self.extras.items()
        }
        return ViewsBatch(
            images=torch.from_numpy(arrays[IMAGES]).movedim(-1, -3),
            inputs=chosen[0].inputs,
            c2w=torch.from_numpy(cameras["c2w"]),
            intrinsics=torch.from_numpy(cameras["intrinsics"]),
            frame_indices=torch.tensor([each.frames for each in chosen]),
            camera_indices=torch.tensor([each.cameras for each in chosen]),
            depth=torch.from_numpy(arrays["depth"]).unsqueeze(2) if "depth" in arrays else None,
            extras=extras,
            has_extras={name: torch.tensor([name in own for own in found]) for name in extras},
            **common,
        )

    def sample_bytes(self, size: Size, transforms: Sequence[Any]) -> int:
        return transforms[0].frames * (size[0] * size[1] * (3 + 4 * self.depth) + 80)

    def draw_strip(
        self, batch: Any, at: int, longest: int, classes: Sequence[str]
    ) -> tuple[Image.Image, str]:
        from feedline.tasks.views.pictures import views_strip

        caption = f"{batch.images.shape[1]} views: {batch.inputs} given, the rest to be predicted"
        return views_strip(batch, at, longest), caption


def _shots(sample: Sample) -> list[tuple[Any, int]]:
    """The camera and the frame of each view."""
    cameras = (sample.record.cameras[number] for number in sample.choice.cameras)
    return list(zip(cameras, sample.choice.frames, strict=True))


def _paint(sample: Sample, cache: PixelCache | None, tile: Tile, out: NDArray[np.uint8]) -> None:
    for number in dict.fromkeys(sample.choice.cameras):
        camera = sample.record.cameras[number]
        views = [at for at, each in enumerate(sample.choice.cameras) if each == number]
        frames = [sample.choice.frames[at] for at in views]
        size = reading_size(camera.size, tile.size, tile.matrix, out.shape[1:3])
        read = camera.read if sample.training else camera.read_exactly
        pictures = read(frames, size, cache)
        for at, frame, pixels in zip(views, frames, pictures, strict=True):
            if (distortion := camera.distortion[frame]).any():
                lens = _intrinsics(camera, frame, tile.size)
                undistort_frame(pixels, lens, distortion, tile.size, tile.matrix, out[at])
            else:
                warp_frame(pixels, tile.size, tile.matrix, out[at])


def _intrinsics(camera: Any, frame: int, canvas: Size) -> NDArray[Any]:
    """A camera of another size than the scene's first is stretched to that one's canvas."""
    return warp_intrinsics(camera.intrinsics[frame], Affine.crop(bounds(camera.size), canvas))


def _first_extras(source: Scenes) -> dict[str, torch.Tensor]:
    for scene in source:
        with suppress(BadRecordError):  # reported when the scene is drawn
            return scene.extras
    return {}
