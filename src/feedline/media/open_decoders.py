"""The few decoders that a process keeps open between reads."""

import contextlib
import os
import threading
from collections.abc import Iterator

from feedline.media.video_decoder import Decoder, start_for
from feedline.media.video_index import VideoIndex

MOST_OPEN = 8  # each holds a file and several frames
_FAR = 64  # packets per key frame, beyond which a decoder's position is worth more than opening one

_idle: dict[Decoder, int] = {}  # with their files' keys, the longest unused first
_lock = threading.Lock()


@contextlib.contextmanager
def borrowed_decoder(file: str, key: int, index: VideoIndex, frame: int) -> Iterator[Decoder]:
    """The best decoder to reach `frame`, for one thread. It stays open unless the read fails."""
    with _lock:
        decoder = _take(key, index, frame)
    decoder = decoder or Decoder(file, index)
    try:
        yield decoder
    except BaseException:
        decoder.close()
        raise
    with _lock:
        _idle[decoder] = key
        if len(_idle) > MOST_OPEN:
            del _idle[oldest := next(iter(_idle))]
            oldest.close()


def _take(key: int, index: VideoIndex, frame: int) -> Decoder | None:
    """The nearest one before `frame`. If all must seek, the one farthest on has least to lose."""
    own = [decoder for decoder, its_key in _idle.items() if its_key == key]
    if not own:
        return None
    best = min(own, key=lambda decoder: (decoder.cost(frame), -decoder.position))
    seeks = best.cost(frame) == index.packets[frame] - start_for(index, frame)[1]
    if seeks and len(_idle) < MOST_OPEN and len(index.packets) > _FAR * (len(index.starts) - 1):
        return None  # there is room to leave it where it is
    del _idle[best]
    return best


def _forget() -> None:
    """Parent and child would share each file's position, and the lock may be held."""
    global _lock
    _lock = threading.Lock()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
