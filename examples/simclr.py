"""SimCLR (Chen and others, 2020) as a task on unlabelled pictures. simclr.yaml trains it.

Each crop has to find the other crop of its picture among those of all ranks.
"""

import timm
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F

import feedline as fl

TEMPERATURE = 0.2


class SimCLR(fl.tasks.Unlabelled):
    shared_count = True

    def loss(self, model, batch):
        scores, partners = self.scores(model, batch)
        return {"loss": (F.cross_entropy(scores, partners, reduction="sum"), len(scores))}

    def metrics(self, model, batch):
        scores, partners = self.scores(model, batch)
        return {"accuracy": ((scores.argmax(1) == partners).sum(), len(scores))}

    def scores(self, model, batch):
        """How alike each of this rank's crops is to every crop, and which is its partner."""
        crops = batch.crops["views"].flatten(0, 1)  # a picture's two are next to each other
        own = F.normalize(model.head(model(self.inputs(model, crops))).float())
        # Ranks may validate different numbers of batches, so there they cannot wait for each other.
        every, first = of_all_ranks(own) if model.training else (own, 0)
        places = first + torch.arange(len(own), device=own.device)
        scores = (own @ every.T).float() / TEMPERATURE
        return scores.scatter(1, places[:, None], -torch.inf), places ^ 1


class Encoder(nn.Module):
    """Gives the backbone's features, as do `predict` and `export`. The head is for the loss."""

    def __init__(self, num_classes, backbone="resnet18", width=128):
        super().__init__()
        self.backbone = timm.create_model(backbone, num_classes=0)
        features = self.backbone.head_hidden_size
        self.head = nn.Sequential(
            nn.Linear(features, features), nn.ReLU(), nn.Linear(features, width)
        )

    def forward(self, images):
        return self.backbone(images)


def of_all_ranks(rows):
    """Every rank's rows, of which they may have different numbers, and where this one's begin."""
    if not dist.is_initialized():
        return rows, 0
    counts = torch.zeros(dist.get_world_size(), dtype=torch.int64, device=rows.device)
    counts[dist.get_rank()] = len(rows)
    dist.all_reduce(counts)
    first, total = int(counts[: dist.get_rank()].sum()), int(counts.sum())
    return SumOverRanks.apply(F.pad(rows, (0, 0, first, total - first - len(rows)))), first


class SumOverRanks(torch.autograd.Function):
    """Unlike a plain all_reduce, it brings back what the other ranks' losses say of these rows."""

    @staticmethod
    def forward(context, values):
        dist.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context, gradient):
        return SumOverRanks.apply(gradient)
