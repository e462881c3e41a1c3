"""Writers of videos, frame folders and flow, and the plain decoding to compare reads with."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
from PIL import Image


def moving_frames(count, height=48, width=64, seed=0):
    """[count, height, width, 3]: a smooth texture that moves two pixels to the left per frame."""
    span = width + 2 * count
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 12 + 2, span // 12 + 2, 3))
    texture = cv2.resize(coarse.astype(np.uint8), (span, height), interpolation=cv2.INTER_CUBIC)
    return np.stack([texture[:, 2 * at : 2 * at + width] for at in range(count)])


def write_video(
    file,
    frames,
    codec="libx264",
    *,
    pix_fmt="yuv420p",
    options=None,
    times=None,
    rotation=0,
    mirror=False,
    bt709=False,
    full_range=False,
    container_options=None,
):
    """`times` count 25ths of a second; a player turns the frames by `rotation` anticlockwise."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=25, options=options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pix_fmt
        stream.codec_context.thread_count = 1
        colour = {}
        if bt709:
            stream.codec_context.colorspace = 1
            colour["dst_colorspace"] = "ITU709"
        if not pix_fmt.startswith(("rgb", "bgr")):
            stream.codec_context.color_range = colour["dst_color_range"] = 2 if full_range else 1
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for pixels, time in zip(frames, times or range(len(frames)), strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = frame.reformat(format=pix_fmt, threads=1, **colour)
            frame.pts, frame.time_base, frame.pict_type = time, Fraction(1, 25), 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file


def decode_whole(file):
    """Every frame as stored, by PyAV's ordinary loop."""
    with av.open(str(file)) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24", threads=1)


def write_frames(folder, frames, name="{:05d}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for at, pixels in enumerate(frames):
        Image.fromarray(pixels).save(folder / name.format(at), quality=95)
    return folder


def write_flo(file, flow):
    """`flow` is [h, w, 2]."""
    file.parent.mkdir(parents=True, exist_ok=True)
    height, width = flow.shape[:2]
    file.write_bytes(struct.pack("<fii", 202021.25, width, height) + flow.astype("<f4").tobytes())
    return file


def psnr(one, other):
    error = np.mean((np.asarray(one, np.float64) - np.asarray(other)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-10))
