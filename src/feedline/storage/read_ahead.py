"""Reading the files of coming samples on threads, while storage is slow enough to need it."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from queue import SimpleQueue

from feedline.storage.concurrency import DISK_RATE, WaitMeter
from feedline.storage.ranges import Contents
from feedline.storage.reader import Reader, context_without_reader
from feedline.storage.retrying import PASSING, RETRY_WAITS
from feedline.storage.tree import locate
from feedline.system.waiting import naming, report_fault

#: For a step and a position in its batch: the files of each sample from there on.
FilesOf = Callable[[int, int], Iterator[Iterable[str]]]

MOST_BYTES = 64 << 20  # that one process has in flight or waiting
_TRIAL_EVERY = 30.0  # seconds, after which it is seen whether reads would still wait
_IDLE_SAMPLES = 512  # that need no read, after which nothing is foreseen until one does
# A file that was in memory is read again if the cache has dropped it, or holds another scale. Once
# over one sample in so many does that, such files are read ahead too.
_SAMPLES_PER_MISS = 16
_MANY_MISSES = 4 * _SAMPLES_PER_MISS


class _Read:
    """A future, without the cost of `concurrent.futures`, whose threads also hold up an exit."""

    __slots__ = ("awaited", "contents", "done", "fetch", "file", "sample", "size")

    def __init__(self, file: str, fetch: Callable[[str], Contents], size: int) -> None:
        self.file, self.size = file, size
        self.fetch: Callable[[str], Contents] | None = fetch  # None once it is not wanted
        self.contents: Contents | None = None
        self.sample = (0, 0)  # the step and position of the last that needs it
        self.awaited = False
        self.done = threading.Lock()
        self.done.acquire()

    def run(self) -> None:
        """A failure is left to the sample's own read, which retries for longer and reports it."""
        for wait in (*RETRY_WAITS[:2], 0):
            try:
                self.contents = (fetch := self.fetch) and fetch(self.file)
            except Exception as error:
                if isinstance(error, OSError) and error.errno in PASSING:
                    report_fault(f"{self.file} could not be read ({error.strerror})")
                    time.sleep(0 if self.awaited else wait)
                    if not self.awaited:
                        continue
            break
        self.done.release()

    def result(self, file: str) -> Contents | None:
        self.awaited = True
        with self.done:
            return self.contents


class ReadAhead:
    """For one process, which tells it the steps that it will make. It starts no thread until a
    few reads have had to wait, and none of this changes a batch."""

    def __init__(self, files_of: FilesOf, threads: int) -> None:
        self.is_on = False
        self._files_of, self._most_threads = files_of, threads
        self._meter, self._until, self._idle = WaitMeter(), 0.0, 0
        self._misses = 0  # each adds `_SAMPLES_PER_MISS`, and each sample takes 1 away
        self._steps: Sequence[int] = ()
        self._unseen: dict[int, Iterator[tuple[int, Iterable[str]]]] = {}  # samples, by step
        self._samples: dict[int, dict[int, list[_Read]]] = {}  # by step and position
        self._reads: dict[str, _Read] = {}
        self._bytes, self._usual_size = 0, 1 << 19
        self._queue: SimpleQueue[_Read | None] = SimpleQueue()
        self._threads, self.process = 0, os.getpid()
        weakref.finalize(self, self._queue.put, None)

    def expect(self, steps: Sequence[int]) -> None:
        """The step that is about to be made, and then those that will follow in this process."""
        for step in self._samples.keys() - (set(steps) - set(self._steps[:1])):
            self._unseen.pop(step, None)
            for position in list(self._samples[step]):
                self._release(step, position)
            del self._samples[step]
        self._steps = steps
        if self.is_on and (time.monotonic() > self._until or self._idle > _IDLE_SAMPLES):
            self.is_on, self._meter = False, WaitMeter()

    def reach(self, position: int, reader: Reader) -> None:
        """The samples before `position` are done. Start as many reads as there is room for."""
        if self._misses:
            self._misses -= 1
        if self._samples and self._steps[0] in self._samples:
            self._release(self._steps[0], position - 1)
        for step in self._steps if self.is_on else ():
            if step not in self._unseen:
                first = position if step == self._steps[0] else 0
                self._unseen[step] = enumerate(self._files_of(step, first), first)
                self._samples.setdefault(step, {})
            while self._bytes < MOST_BYTES and (sample := next(self._unseen[step], None)):
                self._start(step, *sample, reader)

    def take(self, file: str) -> Contents | None:
        """None if the file was not foreseen, or could not be read."""
        if not (read := self._reads.get(file)):
            return None
        if contents := read.contents or naming(read.result, file):
            self._usual_size += (len(contents.data) - self._usual_size) // 8
        return contents

    def discard(self, file: str) -> None:
        """What was read of the file is damaged, so no later sample may take it."""
        if read := self._reads.get(file):
            read.contents = None

    def note_miss(self) -> None:
        """A file that was taken to be in memory has to be read."""
        before, self._misses = self._misses, min(self._misses + _SAMPLES_PER_MISS, 2 * _MANY_MISSES)
        if before <= _MANY_MISSES < self._misses:
            self._unseen.clear()  # so the samples that were passed over are looked at again

    def note_wait(self, seconds: float, size: int, is_remote: bool) -> None:
        """Of a read that was made on the spot."""
        if not self.is_on:  # the first reads ahead have only this to go by
            self._usual_size = max(self._usual_size, size)
        waited = seconds - size / DISK_RATE
        if self._meter.is_slow(waited) or (is_remote and waited > 0.005):
            self.is_on, self._until, self._idle = True, time.monotonic() + _TRIAL_EVERY, 0

    def _start(self, step: int, position: int, files: Iterable[str], reader: Reader) -> None:
        reads, kept_too = [], self._misses > _MANY_MISSES
        for file in files:
            if not (read := self._reads.get(file)):
                if not (fetch := reader.foreseen(file, kept_too)):
                    continue
                read = self._reads[file] = _Read(file, fetch, self._size(file))
                self._bytes += read.size
                self._queue.put(read)
                if self._threads < min(self._most_threads, len(self._reads)):
                    self._threads += 1
                    run, work = context_without_reader().run, (_serve, self._queue)
                    threading.Thread(target=run, args=work, daemon=True).start()
            read.sample = (step, position)
            reads.append(read)
        self._samples[step][position] = reads
        self._idle = 0 if reads else self._idle + 1

    def _size(self, file: str) -> int:
        with contextlib.suppress(OSError, ValueError):  # the sample's own read will report it
            if (size := locate(file).size) >= 0:
                return size
        return self._usual_size

    def _release(self, step: int, position: int) -> None:
        for read in self._samples[step].pop(position, ()):
            if read.sample == (step, position) and read.fetch:
                del self._reads[read.file]
                read.fetch, self._bytes = None, self._bytes - read.size


def _serve(queue: SimpleQueue[_Read | None]) -> None:
    while read := queue.get():
        read.run()
    queue.put(None)  # for the next thread
