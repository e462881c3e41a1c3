"""Decoding chosen frames of a video with as little work as possible, and exactly.

Seeking and skipping are right for nearly every file. To be right for all, each wanted frame is
compared with the checksum in the index, and is decoded from the start if it differs.
"""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from feedline.media.video_index import UNKNOWN, VideoIndex, checksum, open_video, packets_of

if TYPE_CHECKING:
    from av import Packet, VideoFrame

_SKIPPING = ("h264", "hevc", "mpeg2video", "mpeg4")  # codecs that can drop a non-reference frame


class Decoder:
    """An open video that stays where the last read left it."""

    def __init__(self, file: str, index: VideoIndex) -> None:
        from av.video.reformatter import VideoReformatter

        self.reformatter = VideoReformatter()  # keeps its scaling tables between frames
        self._file = file
        self._index = index
        self._open()

    @property
    def position(self) -> int:
        return self._next

    def close(self) -> None:
        self._container.close()

    def cost(self, at: int) -> int:
        """The number of packets that lie between this decoder and frame `at`."""
        first = start_for(self._index, at)[1]
        return int(self._index.packets[at]) - (self._next if self._leads_to(at, first) else first)

    def decode(self, wanted: list[int]) -> Iterator["VideoFrame"]:
        """The frames with these numbers, which must be sorted and distinct."""
        keep = set(self._index.packets[wanted].tolist())
        for done, at in enumerate(wanted):
            frame = self._quickly(at, keep)
            if frame is None or checksum(frame) != self._index.checksums[at]:
                yield from self._from_the_start(wanted[done:])
                return
            yield frame

    def _open(self) -> None:
        self._container, self._stream = open_video(self._file)
        self._codec = self._stream.codec_context
        self._can_skip = self._codec.name in _SKIPPING
        self._begin(packets_of(self._container, self._stream), 0)

    def _reopen(self) -> None:
        self.close()
        self._open()

    def _begin(self, packets: Iterator["Packet"], number: int) -> None:
        self._packets = itertools.chain(packets, [None])  # None drains the decoder
        self._next = number  # the packet to feed next
        self._last = -1  # the last frame handed out
        self._ready: deque[VideoFrame] = deque()
        self._gone: set[int] = set()  # packets whose frame has passed or may have been skipped

    def _leads_to(self, at: int, first: int) -> bool:
        """Whether frame `at` is still to come, and no farther than from its key packet `first`."""
        return at > self._last and first <= self._next and self._index.packets[at] not in self._gone

    def _quickly(self, at: int, keep: set[int]) -> "VideoFrame | None":
        import av

        packet = int(self._index.packets[at])
        _, first, *place = start_for(self._index, at)
        try:
            if not self._leads_to(at, first):
                self._seek(first, *place)
            self._last = at
            while self._ready or self._feed(keep):
                if self._ready:
                    frame = self._ready.popleft()
                    self._gone.add(frame.pts)  # type: ignore[arg-type]
                    if frame.pts == packet:
                        return frame
        except av.FFmpegError:  # the file decodes from its start, so the short cut is at fault
            pass
        return None

    def _feed(self, keep: set[int]) -> bool:
        """Decode one more packet, unless there is none."""
        for packet in self._packets:
            if packet is not None:
                packet.pts = self._next
            if self._can_skip:
                skip = self._next not in keep
                self._codec.skip_frame = "NONREF" if skip else "DEFAULT"
                if skip:
                    self._gone.add(self._next)
            self._next += 1
            self._ready.extend(self._codec.decode(packet))
            return True
        return False

    def _seek(self, number: int, byte: int, *times: int) -> None:
        """Go to a key packet. Containers seek by either timestamp, and some land early or late."""
        for time in times:
            if UNKNOWN in (byte, time):
                continue
            self._container.seek(time, stream=self._stream)
            self._codec.flush_buffers()
            packets = packets_of(self._container, self._stream)
            found = next((p for p in packets if p.pos is not None and p.pos >= byte), None)
            if found is not None and found.pos == byte:
                self._begin(itertools.chain([found], packets), number)
                return
        self._reopen()
        packets = packets_of(self._container, self._stream)
        self._begin(itertools.islice(packets, number, None), number)

    def _from_the_start(self, wanted: list[int]) -> Iterator["VideoFrame"]:
        self._reopen()
        self._last = len(self._index.packets)  # so that the next read seeks
        remaining = deque(wanted)
        frames = itertools.chain.from_iterable(map(self._codec.decode, self._packets))
        for at, frame in enumerate(frames):
            if at == remaining[0]:
                yield frame
                remaining.popleft()
                if not remaining:
                    return
        raise OSError("it ends earlier than it did before")


def start_for(index: VideoIndex, frame: int) -> list[int]:
    """The row of `index.starts` from which to decode `frame`."""
    return index.starts[np.searchsorted(index.starts[:, 0], frame, "right") - 1].tolist()
