"""How long a training loop waits for feedline: at boundaries, and after a resume."""

import time
from pathlib import Path

import feedline as fl
from benchmarks import feeds
from benchmarks.peers.crops import PillowPhotos
from benchmarks.timing import WORKERS

ORDINARY = "an ordinary step"


def at_boundaries(root: Path, step_seconds: float) -> dict[str, list[float]]:
    """Milliseconds spent waiting for each batch, by its kind, in a loop that sleeps as its step."""
    stages = [feeds.STAGES["classify"] | {"epochs": 3, "size": size} for size in (160, 224) * 5]
    plan = fl.Plan(task="classify", batch_size=32, train=[str(root)], stages=stages)
    waits: dict[str, list[float]] = {ORDINARY: [], "a new epoch": [], "a new stage": []}
    with fl.Loader(plan, workers=WORKERS, cache=0) as loader:
        batches = feeds.batches(loader)
        previous = next(batches)
        for _ in range(loader.steps - 1):
            time.sleep(step_seconds)
            start = time.perf_counter()
            batch = next(batches)
            wait = time.perf_counter() - start
            if batch.images.shape != previous.images.shape:
                kind = "a new stage"
            else:
                kind = ORDINARY if batch.epoch == previous.epoch else "a new epoch"
            waits[kind].append(wait * 1000)
            previous = batch
    return waits


def after_resume(root: str, records: int, batch_size: int, step: int) -> float:
    """Seconds from a saved state to the first batch, on the peers' dataset."""
    dataset = PillowPhotos(root, records)
    with fl.Loader(dataset, batch_size=batch_size, workers=WORKERS) as earlier:
        earlier.step = step
        state = earlier.state_dict()
    start = time.perf_counter()
    with fl.Loader(dataset, batch_size=batch_size, workers=WORKERS) as resumed:
        resumed.load_state_dict(state)
        next(iter(resumed))
        return time.perf_counter() - start
