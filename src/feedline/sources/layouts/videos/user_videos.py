"""The user's own dataset of videos as a source of a plan."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.sources.layouts.videos.record import DecodedVideo, VideoRecord, video_at
from feedline.sources.user_dataset import UserDataset, wanting
from feedline.storage import tree
from feedline.storage.items import file_of
from feedline.targets.label import Label


class UserVideos(UserDataset):
    """Items are `(video, label)`, or dicts with those keys. A video is a path, a URL or frames."""

    def draw(self, index: int, key: int) -> VideoRecord:  # type: ignore[override]
        where, item = self._where(index), self._item(index, key)
        if isinstance(video := item["video"], bytes | Mapping):
            raise FeedlineError(f"{where} has a video as bytes. Give its path, or its frames.")
        if not (file := file_of(video, where)):
            record: VideoRecord = DecodedVideo(str(index), as_frames(video, where))
        elif tree.stat(file):
            record = video_at(str(index), file)
            record.has_frame_files = tree.is_folder(file)  # a file of theirs may have any suffix
        else:
            raise FeedlineError(f"{where} names {file}, which does not exist.")
        with wanting(Label, where):
            record.label = Label.of_item(item).label
        self._check(np.array([record.label]), where)
        record.unused = tuple(str(key) for key in item if key not in ("video", "label"))
        return record

    def files(self, index: int, key: int) -> Sequence[str]:
        return []

    def _item(self, index: int, key: int) -> Mapping[str, Any]:
        item = self._dataset.item(index, key)
        if isinstance(item, tuple | list) and len(item) == 2:
            return {"video": item[0], "label": item[1]}
        if not isinstance(item, Mapping) or "video" not in item:
            raise FeedlineError(
                f'{self._where(index)} must be (video, label) or a dict with a "video".'
            )
        return item


def as_frames(video: Any, where: str) -> NDArray[np.uint8]:
    """uint8 [T, H, W, 3] or [T, 3, H, W], as the former."""
    frames = np.asarray(video)
    if frames.ndim == 4 and frames.shape[1] == 3 != frames.shape[3]:
        frames = frames.transpose(0, 2, 3, 1)
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        raise FeedlineError(
            f"{where} has a video of {frames.dtype} {list(np.shape(video))}. Give its path, or "
            "uint8 [T, H, W, 3]; feedline converts and normalises it later."
        )
    return np.ascontiguousarray(frames)
