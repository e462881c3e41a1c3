"""Decoding all of a video or scene, of which a sample only ever takes a part."""

from hashlib import sha256

from feedline.sources.layouts.scenes.record import SceneRecord
from feedline.sources.layouts.videos.record import VideoRecord

FRAMES_PER_READ = 8


def read_through(record: VideoRecord | SceneRecord) -> bytes:
    """A digest of its frames. Raises `BadRecordError` for those, or for what lies beside them."""
    digest, numbers = sha256(), range(len(record))
    for start in numbers[::FRAMES_PER_READ]:
        some = numbers[start : start + FRAMES_PER_READ]
        if isinstance(record, SceneRecord):
            for camera in record.cameras:
                digest.update(camera.frames(some).data)
                if camera.has_depth:
                    camera.depth(some)
        else:
            digest.update(record.frames(some).data)
            if record.has_masks:
                record.masks(some)
            if record.has_flow:
                record.flow(some, "forward")
                record.flow(some, "backward")
    if isinstance(record, SceneRecord):
        _ = record.extras
    return digest.digest()
