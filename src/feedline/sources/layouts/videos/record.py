"""One video, with the masks and optical flow that lie beside it."""

import os
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.media.cache import PixelCache
from feedline.media.flow import read_flow
from feedline.media.frames import ArrayFrames, Frames, ImageFrames, Indices, Size, cached, checked
from feedline.media.image import Pixels
from feedline.media.mask import read_mask
from feedline.order.hashing import key_of
from feedline.sources.files.listing import stem
from feedline.sources.layouts.videos.sequences import (
    VIDEO_SUFFIXES,
    frame_folder,
    natural_files,
    video_file,
)
from feedline.storage import tree

_MASK, _FLOW = key_of("mask"), key_of("flow")


class VideoRecord(Frames):
    """A video file or a folder of frames. Nothing is read until a frame or the length is needed."""

    label: int | None = None  #: its class, in a source that has classes
    unused: tuple[str, ...] = ()  #: the keys of a dataset's item that the task has no use for

    def __init__(
        self, id: str, file: str, is_folder: bool, masks: str = "", flow: str = ""
    ) -> None:
        self.id = id  #: the path under the source
        self.file = file
        self.has_masks = bool(masks)
        self.has_flow = bool(flow)
        self.has_frame_files = is_folder
        self._masks = masks
        self._flow = flow

    def __len__(self) -> int:
        return len(self._frames)

    def __repr__(self) -> str:
        return f"VideoRecord({self.id!r})"

    @property
    def size(self) -> Size:
        return self._frames.size

    def read(self, indices: Indices, size: Size, cache: PixelCache | None = None) -> list[Pixels]:
        return self._frames.read(indices, size, cache)

    def read_exactly(
        self, indices: Indices, size: Size, cache: PixelCache | None = None
    ) -> list[Pixels]:
        return self._frames.read_exactly(indices, size, cache)

    def masks(self, indices: Indices, cache: PixelCache | None = None) -> list[NDArray[np.bool_]]:
        """[h, w] each, true in a hole, at the size they are stored; they span the frame."""
        if not self.has_masks:
            raise FeedlineError(f"{self.file} has no masks; give its source `masks: FOLDER`.")
        files = self._mask_files()
        return [cached(cache, files[at], _MASK, read_mask) for at in checked(indices, len(self))]

    def flow(
        self,
        indices: Indices,
        direction: Literal["forward", "backward"],
        cache: PixelCache | None = None,
    ) -> list[NDArray[np.float32]]:
        """[h, w, 2] each: the motion to the next frame or to the one before.

        A field spans the frame at the size it is stored, and its vectors are in its own pixels.
        """
        if not self.has_flow:
            raise FeedlineError(f"{self.file} has no flow; give its source `flow: FOLDER`.")
        files = self._flow_files(indices, direction)
        return [cached(cache, file, _FLOW, read_flow) for file in files]

    def chosen_files(self, choice: Any) -> list[str]:
        """Those that are read whole for a `choice` of frames."""
        files = self._frames.files_of(choice.frames)
        if self.has_masks:
            masks = self._mask_files()
            files += [masks[at] for at in choice.frames]
        for direction in ("forward", "backward") if self.has_flow else ():
            files += self._flow_files(choice.frames, direction)
        return files

    def _flow_files(self, indices: Indices, direction: str) -> list[str]:
        folder = os.path.join(self._flow, f"{direction}_flo")
        files = natural_files(folder, (".flo",))
        if not files or len(self) - len(files) not in (0, 1):
            raise FeedlineError(
                f"{folder} has {len(files)} .flo files for the {len(self)} frames of {self.file}; "
                "it needs one for each pair of neighbours."
            )
        shift = direction == "backward"
        chosen = (min(max(at - shift, 0), len(files) - 1) for at in checked(indices, len(self)))
        return [files[at] for at in chosen]

    @cached_property
    def _frames(self) -> Frames:
        return frame_folder(self.file) if self.has_frame_files else video_file(self.file)

    def _mask_files(self) -> list[str]:
        files = natural_files(self._masks, (".png",))
        if len(files) == len(self):
            return files
        if isinstance(self._frames, ImageFrames):  # frames that were thinned out keep their names
            by_name = {_stem(file): file for file in files}
            if all(_stem(frame) in by_name for frame in self._frames.files):
                return [by_name[_stem(frame)] for frame in self._frames.files]
        raise FeedlineError(
            f"{self._masks} has {len(files)} masks for the {len(self)} frames of {self.file}; "
            "it needs one PNG per frame."
        )


class DecodedVideo(VideoRecord):
    """Frames that the user's code gave, as [T, H, W, 3]. It has no file."""

    def __init__(self, id: str, frames: NDArray[np.uint8]) -> None:
        super().__init__(id, "", is_folder=False)
        self._frames = ArrayFrames(frames)


def video_at(id: str, file: str, label: int | None = None) -> VideoRecord:
    """A file or a folder of frames, which is often named like the file that they came from."""
    is_folder = not file.lower().endswith(VIDEO_SUFFIXES) or tree.is_folder(file)
    record = VideoRecord(id, file, is_folder)
    record.label = label
    return record


def _stem(file: str) -> str:
    return stem(file.rpartition(os.sep)[2])
