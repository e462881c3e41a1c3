"""Waiting for data on all ranks at once, so that all go on or all stop at the same step.

Before each step the ranks vote, with a few integers on the CPU. A rank whose data keeps it waiting
votes from a second thread, and so no collective ever waits long. If a rank's data has failed, or
one has been told to stop, that thread also breaks off the wait.
"""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from feedline.errors import FeedlineError, OtherRankError
from feedline.loader.workers.pool import hung_error
from feedline.system.signals import StopRequest
from feedline.system.waiting import wait_of
from feedline.training.ranks.group import Group
from feedline.training.ranks.joining import PATIENCE, host_group

END: Any = object()  #: in place of a batch, when a rank has no more
_TICK = 0.25  # seconds
_WAKE = getattr(signal, "SIGURG", None)  # harmless, should it come after its handler has gone


class Halt(BaseException):
    """Raised on every rank in place of a batch: for a stop signal, or for the data's `error`."""

    def __init__(self, error: Exception | None, stuck: bool) -> None:
        self.error = error
        self.stuck = stuck  #: whether the data had better be left alone


class Fetched(NamedTuple):
    batch: Any
    some: bool  #: whether any rank has a batch
    every: bool  #: whether all have
    save: bool  #: whether any rank asked for a checkpoint


class _Vote(NamedTuple):
    """One rank's, or the largest of each over the ranks."""

    waiting: int = 0
    failed: int = 0
    stop: int = 0
    more: int = 0
    ended: int = 0
    save: int = 0

    @property
    def halts(self) -> bool:
        return bool(self.failed or (self.stop and (self.waiting or self.more)))


class _BrokenOff(BaseException):
    pass


class Fetcher:
    """All ranks call each method together, within `running`.

    `timeout` is for one file that is read in this process; the loader watches its own workers.
    """

    def __init__(self, group: Group, stop: StopRequest, timeout: float | None) -> None:
        self._group, self._stop, self._timeout = group, stop, timeout
        self._voters = host_group(group.device) if group.size > 1 else None
        self._lock = threading.Lock()  # over voting, and `_outcome`
        self._overdue: float | None = None  # during a wait: when the second thread takes over
        self._outcome: _Vote | None = None  # of a vote that ended the wait
        self._error: Exception | None = None
        self._is_running = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """A `Halt` that gets this far is raised as its error."""
        if self._is_running:
            yield
            return
        can_wake = _WAKE is not None and threading.current_thread() is threading.main_thread()
        done = threading.Event()
        arguments = (threading.get_ident(), can_wake, done)
        with contextlib.ExitStack() as stack:
            if _WAKE and can_wake:
                before = signal.signal(_WAKE, self._wake)
                stack.callback(signal.signal, _WAKE, before or signal.SIG_DFL)
            threading.Thread(target=self._watch, args=arguments, daemon=True).start()
            stack.callback(done.set)
            stack.callback(setattr, self, "_is_running", False)
            self._is_running = True
            try:
                yield
            except Halt as halt:
                error = halt.error
            else:
                return
        assert error is not None, "a trainer deals with the stops that it listens for"
        raise error

    def next(self, batches: Iterator[Any], save: bool = False) -> Fetched:
        return self._together(lambda: next(batches, END), save, grace=2)

    def attend(self, work: Callable[[], object]) -> None:
        """Do other work that reads data, and that a stop signal lets go on for a while."""
        self._together(lambda: (work(), END)[1], save=False, grace=10)

    def _together(self, work: Callable[[], Any], save: bool, grace: float) -> Fetched:
        batch, self._error, self._outcome = END, None, None
        try:
            try:
                self._overdue = time.monotonic() + grace
                batch = work()
            finally:
                self._overdue = None
        except _BrokenOff:
            self._overdue = None  # it may have come within the `finally`
        except Exception as error:
            self._error = error
        with self._lock:
            while self._outcome is None:
                self._vote(_Vote(more=batch is not END, ended=batch is END, save=save))
            outcome = self._outcome
        if outcome.halts:
            error_ = self._first_error() if outcome.failed else None
            raise Halt(error_, stuck=bool(outcome.failed or outcome.waiting))
        return Fetched(batch, bool(outcome.more), not outcome.ended, bool(outcome.save))

    def _vote(self, own: _Vote) -> None:
        vote = own._replace(failed=self._error is not None, stop=bool(self._stop.signal))
        if self._voters is not None:
            values, options = torch.tensor(vote, dtype=torch.int32), dist.AllreduceOptions()
            options.reduceOp, options.timeout = dist.ReduceOp.MAX, PATIENCE
            self._voters.allreduce([values], options).wait()
            vote = _Vote(*values.tolist())
        else:
            vote = _Vote(*self._group.most(*map(int, vote)))
        if vote.halts or not vote.waiting:
            self._outcome = vote

    def _first_error(self) -> Exception:
        """The lowest rank's. Rank 0 reports a message, and a traceback is left to its own rank."""
        own = self._error
        is_message = isinstance(own, FeedlineError)
        text = None if own is None else str(own) if is_message else f"{type(own).__name__}: {own}"
        told = self._group.gather((text, is_message))
        rank, (text, is_message) = next((n, each) for n, each in enumerate(told) if each[0])
        speaker = 0 if is_message else rank
        if own is not None and self._group.rank == speaker == rank:
            return own
        kind = FeedlineError if self._group.rank == speaker else OtherRankError
        return kind(f"On rank {rank}: {text}")

    def _watch(self, thread: int, can_wake: bool, done: threading.Event) -> None:
        while not done.wait(_TICK):
            with self._lock:
                overdue, now = self._overdue, time.monotonic()
                if overdue is None or now < overdue:
                    continue
                if self._outcome is None:
                    wait = wait_of(thread)
                    if wait and self._timeout and now - wait.began > self._timeout:
                        self._error = hung_error(f"Reading {wait.file}", self._timeout)
                    try:
                        self._vote(_Vote(waiting=True))
                    except RuntimeError as error:  # a rank has gone
                        self._error, self._outcome = error, _Vote(failed=True)
                if self._outcome and _WAKE and can_wake:
                    signal.pthread_kill(thread, _WAKE)

    def _wake(self, number: int, frame: FrameType | None) -> None:
        if self._overdue is not None and self._outcome is not None:
            raise _BrokenOff
