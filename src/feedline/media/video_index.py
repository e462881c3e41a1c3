"""What one whole decoding of a video tells: its frames, where to start for each, and its faults.

Headers and timestamps are not trusted. Packets are numbered as they come, and the number travels
through the decoder in place of the timestamp, so every frame names the packet that gave it.
"""

import errno
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError
from feedline.storage.files import confirmed, is_plain, open_file

if TYPE_CHECKING:
    from av import Packet, VideoFrame
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter
    from av.video.stream import VideoStream

# FFmpeg also knows playlists, which would open other files and addresses whatever their suffix.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,m4v,h264,hevc,flv,asf,ogg,mxf,yuv4mpegpipe"
UNKNOWN = -(1 << 63)  # in place of a timestamp or position
# By their numbers in ITU-T H.273, the better known of the matrices that FFmpeg cannot undo.
_MATRICES = {3: "reserved", 8: "YCgCo", 10: "BT.2020-CL", 14: "ICtCp"}


class VideoIndex(NamedTuple):
    """Frames count in the order that decoding from the start yields them."""

    height: int  # as stored
    width: int
    orientation: int  # as in EXIF, 1 to 8
    packets: NDArray[np.int32]  # [frames], the packet that gives each
    checksums: NDArray[np.uint64]  # [frames]
    starts: NDArray[np.int64]  # [n, 5], where decoding can start: frame, packet, byte, pts, dts


def open_video(file: str) -> tuple["InputContainer", "VideoStream"]:
    """The file and its main video stream, decoded on the calling thread alone."""
    import av

    options = {"format_whitelist": _CONTAINERS}
    source = f"file:{file}" if is_plain(file) else open_file(file)
    container = av.open(source, "r", container_options=options, metadata_errors="ignore")
    for stream in container.streams.video:
        if stream.codec_context and not stream.disposition & stream.disposition.attached_pic:
            stream.codec_context.thread_count = 1
            return container, stream
    container.close()
    raise BadRecordError(file, "it has no video stream that can be decoded")


def packets_of(container: "InputContainer", stream: "VideoStream") -> Iterator["Packet"]:
    """Without the empty ones, which a decoder takes for the end."""
    return (packet for packet in container.demux(stream) if packet.size)


def checksum(frame: "VideoFrame") -> int:
    """64 bits from the first plane, without its padding, at a few percent of a decode's cost."""
    plane, format = frame.planes[0], frame.format
    bits = format.components[0].bits + 7 if format.is_planar else format.padded_bits_per_pixel
    words = plane.width * (bits // 8) // 8
    rows = np.ndarray((plane.height, words), np.uint64, plane, 0, (abs(plane.line_size), 8))  # type: ignore[arg-type]
    return int(rows.sum(axis=1) @ np.arange(1, 2 * plane.height, 2, dtype=np.uint64))


def to_rgb(
    reformatter: "VideoReformatter", frame: "VideoFrame", file: str, **how: Any
) -> NDArray[Any]:
    """[h, w, 3]. Raises `BadRecordError` if FFmpeg has no conversion for such a frame."""
    try:
        return reformatter.reformat(frame, format="rgb24", threads=1, **how).to_ndarray()
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        matrix = _MATRICES.get(frame.colorspace, f"number {frame.colorspace}")
        raise BadRecordError(
            file,
            f"its colours ({frame.format.name}, matrix {matrix}) cannot be converted to RGB; "
            "encode it as BT.709, or correct its tag",
        ) from error


def index_video(file: str) -> VideoIndex:
    """Decode all of `file`, so that being a bad record does not depend on the frames asked for."""
    return confirmed(_index, file)


def estimate_length(file: str, expected: int) -> int | None:
    """The number of frames without decoding, or None for a bad file.

    The header is believed if it says what was `expected`; otherwise the packets are counted.
    """
    import av

    try:
        container, stream = open_video(file)
        with container:
            if stream.frames == expected:
                return expected
            return sum(not packet.is_discard for packet in packets_of(container, stream))
    except (av.FFmpegError, BadRecordError):
        return None


def _index(file: str) -> VideoIndex:
    import av

    try:
        container, stream = open_video(file)
        with container:
            return _decode_all(file, container, stream)
    except av.FFmpegError as error:
        cause = error.strerror
        if isinstance(error, MemoryError):
            # FFmpeg says this of absurd sizes too. If memory really is short, this raises as well.
            np.empty(1 << 30, np.uint8)
            cause = "a part of it claims an absurd size"
        # FFmpeg calls some damage an I/O error. If the disk is at fault, this raises `OSError`.
        with open_file(file) as whole:
            while whole.read(1 << 20):
                pass
        raise BadRecordError(file, f"it cannot be decoded as a video ({cause})") from error


def _decode_all(file: str, container: "InputContainer", stream: "VideoStream") -> VideoIndex:
    from av.video.reformatter import VideoReformatter

    kinds = set()  # of frames, which can change within a file
    places: dict[int, list[int]] = {}  # of key packets

    def frames() -> Iterator["VideoFrame"]:
        for number, packet in enumerate(packets_of(container, stream)):
            if packet.is_corrupt:
                raise BadRecordError(file, "it is damaged or cut short")
            if packet.is_keyframe:
                place = (packet.pos, packet.pts, packet.dts)
                places[number] = [UNKNOWN if value is None else value for value in place]
            packet.pts = number
            yield from stream.codec_context.decode(packet)
        yield from stream.codec_context.decode(None)

    shape, packets, checksums, starts = None, [], [], [[0, 0, UNKNOWN, UNKNOWN, UNKNOWN]]
    for at, frame in enumerate(frames()):
        if frame.is_corrupt:
            raise BadRecordError(file, f"frame {at} is damaged")
        if (kind := (frame.format.name, frame.colorspace)) not in kinds:
            to_rgb(VideoReformatter(), frame, file)
            kinds.add(kind)
        shape = shape or (frame.height, frame.width, _orientation(frame))
        packet = -1 if frame.pts is None else frame.pts
        if frame.key_frame and packet in places:
            starts.append([at, packet, *places[packet]])
        packets.append(packet)
        checksums.append(checksum(frame))
    if shape is None:
        raise BadRecordError(file, "it has no frames")
    return VideoIndex(
        *shape, np.array(packets, np.int32), np.array(checksums, np.uint64), np.array(starts)
    )


def _orientation(frame: "VideoFrame") -> int:
    """The display matrix, which sends (x, y) to (ax + cy, bx + dy), as an EXIF orientation."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    first, x, y = (1, a, d) if abs(a) >= abs(b) else (5, c, b)
    return first + [(False, False), (True, False), (True, True), (False, True)].index(
        (x < 0, y < 0)
    )
