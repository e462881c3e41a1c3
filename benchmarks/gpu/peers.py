"""The peers' batches on the device. Every DataLoader pins them, and copies without waiting."""

from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu.loop import CUDA, DEVICE, Batches, Work
from benchmarks.peers import crops, mosaics, plain_mosaic
from benchmarks.peers.stock import endless


def pillow(work: Work) -> Batches:
    for images, labels in _pinned(work, crops.PillowPhotos(work.root)):
        yield _moved(images).permute(0, 3, 1, 2), _moved(labels)


def torchvision(work: Work, cache: bool) -> Batches:
    photos = crops.DecodedPhotos if cache else crops.TorchvisionPhotos
    for images, labels in _pinned(work, photos(work.root)):
        yield _moved(images), _moved(labels)


def dali(work: Work) -> Batches:
    """Decodes, resizes and flips on the GPU, if there is one."""
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    pipeline = crops.dali_pipeline(work.root, work.batch_size, work.workers, on_gpu=CUDA)
    for (batch,) in DALIGenericIterator(pipeline, ["images", "labels"]):
        yield batch["images"].permute(0, 3, 1, 2), batch["labels"].flatten().long()


def opencv(work: Work) -> Batches:
    """The loss packs the lists of boxes and labels, and moves them in one copy."""
    dataset = plain_mosaic.PlainMosaics(Path(work.root), work.side)
    for images, *targets in _pinned(work, dataset, collate_fn=plain_mosaic.collate):
        yield _moved(images).permute(0, 3, 1, 2), *targets


def ultralytics(work: Work, root: str, cache: bool) -> Batches:
    from torchvision.ops import box_convert

    dataset = mosaics.ultralytics_dataset(root, work.batch_size, cache, work.side)
    for batch in _pinned(work, dataset, collate_fn=dataset.collate_fn):
        counts = batch["batch_idx"].long().bincount(minlength=work.batch_size).tolist()
        boxes = box_convert(batch["bboxes"] * work.side, "cxcywh", "xyxy")
        yield _moved(batch["img"]), boxes.split(counts), batch["cls"].flatten().long().split(counts)


def _pinned(work: Work, dataset: Any, **options: Any) -> torch.utils.data.DataLoader:
    return endless(dataset, work.batch_size, work.workers, pin_memory=CUDA, **options)


def _moved(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(DEVICE, non_blocking=True)
