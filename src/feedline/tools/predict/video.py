"""Writing a video with the timing of another."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.media.image import Pixels
from feedline.media.video_index import open_video, packets_of
from feedline.sources.layouts.videos.sequences import video_file
from feedline.storage.retrying import retrying
from feedline.system.atomic import replacing, writing

_BT709, _LIMITED_RANGE = 1, 1  # as FFmpeg numbers them


class Timing(NamedTuple):
    times: NDArray[np.int64]  #: [frames + 1], from 0: each frame's start, then the last one's end
    unit: Fraction  #: seconds
    rate: Fraction
    pixel_aspect: Fraction  #: of the upright frames


@contextlib.contextmanager
def writing_video(file: Path, like: str) -> Iterator[Callable[[int, Pixels], None]]:
    """A function that adds a frame, to be shown when that frame of `like` is. H.264 in MP4."""
    import av

    timing, lengths = retrying(_timing, like), dict[int, int]()
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file, durable=False) as out, av.open(out, "w", "mp4") as container:
        # Reordered frames would blur the ends of a video whose rate varies.
        options = {"crf": "20", "preset": "veryfast", "bf": "0"}
        stream: Any = container.add_stream("libx264", timing.rate, options)
        codec = stream.codec_context
        stream.time_base = codec.time_base = timing.unit
        codec.pix_fmt, codec.sample_aspect_ratio = "yuv420p", timing.pixel_aspect
        codec.colorspace, codec.color_range = _BT709, _LIMITED_RANGE

        def encode(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = lengths.pop(packet.pts)
                container.mux(packet)

        def add(number: int, pixels: Pixels) -> None:
            # Most players take only 4:2:0, which needs even sides.
            odd = [(0, side % 2) for side in pixels.shape[:2]]
            frame = av.VideoFrame.from_ndarray(np.pad(pixels, [*odd, (0, 0)], "edge"), "rgb24")
            if not codec.is_open:
                codec.width, codec.height = frame.width, frame.height
            frame = frame.reformat(
                format="yuv420p", dst_colorspace="ITU709", dst_color_range=_LIMITED_RANGE, threads=1
            )
            start, end = timing.times[number : number + 2].tolist()
            frame.pts, frame.time_base, lengths[start] = start, timing.unit, end - start
            encode(frame)

        yield add
        encode(None)


def _timing(file: str) -> Timing:
    video = video_file(file)
    container, stream = open_video(file)
    with container:
        rate = stream.guessed_rate or stream.average_rate or Fraction(25)
        unit, aspect = stream.time_base or 1 / rate, stream.sample_aspect_ratio or Fraction(1)
        is_turned = video.size != (stream.height, stream.width)
        packets = packets_of(container, stream)
        pairs = ((each.dts if each.pts is None else each.pts, each.duration) for each in packets)
        stamps = np.fromiter(pairs, (np.float64, 2))[video.packets]  # NaN where absent
    # Some containers give times in the order of decoding, and MP4 gives durations so.
    starts, last = np.sort(stamps[:, 0]), stamps[video.packets.argmax(), 1]
    times = np.append(starts, starts[-1] + (last if last > 0 else float(1 / (rate * unit))))
    if not (np.diff(times) >= 1).all():
        times, unit = np.arange(len(times)), 1 / rate
    return Timing((times - times[0]).astype(np.int64), unit, rate, aspect ** (1 - 2 * is_turned))
