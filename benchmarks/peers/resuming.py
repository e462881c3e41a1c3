"""Seconds from a saved state deep in an epoch to the first batch, by the peers that can resume."""

import itertools
import time
from typing import Any

from benchmarks.peers.crops import PillowPhotos
from benchmarks.timing import WORKERS


def stateful_dataloader(root: str, records: int, batch_size: int, step: int) -> float:
    from torchdata.stateful_dataloader import StatefulDataLoader

    def loader(dataset: Any) -> StatefulDataLoader:
        return StatefulDataLoader(dataset, batch_size, shuffle=True, num_workers=WORKERS)

    earlier = loader(range(records))  # the same order, reached without decoding anything
    for _ in itertools.islice(earlier, step):
        pass
    state, dataset = earlier.state_dict(), PillowPhotos(root, records)
    del earlier

    start = time.perf_counter()
    resumed = loader(dataset)
    resumed.load_state_dict(state)
    next(iter(resumed))
    return time.perf_counter() - start


def grain(root: str, records: int, batch_size: int, step: int) -> float:
    """With threads, since Grain's worker processes are spawned and take seconds to start."""
    from grain import MapDataset, ReadOptions

    dataset = PillowPhotos(root, records)
    start = time.perf_counter()
    batches = MapDataset.source(dataset).shuffle(seed=0).batch(batch_size)
    resumed = iter(batches.to_iter_dataset(ReadOptions(WORKERS, prefetch_buffer_size=WORKERS)))
    resumed.set_state({"next_index": step})
    next(resumed)
    return time.perf_counter() - start
