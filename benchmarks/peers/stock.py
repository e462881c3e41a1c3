"""torch's DataLoader, as every peer that uses it gets it."""

from typing import Any

from torch.utils.data import DataLoader, RandomSampler

from benchmarks.timing import WORKERS


def endless(dataset: Any, batch_size: int, workers: int = WORKERS, **options: Any) -> DataLoader:
    """A shuffling DataLoader whose epoch never ends, so that it never pays for a restart."""
    sampler = RandomSampler(dataset, num_samples=10**12)
    return DataLoader(dataset, batch_size, sampler=sampler, num_workers=workers, **options)
