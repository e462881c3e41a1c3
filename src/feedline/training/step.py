"""One optimizer step, with the global batch's gradient however that batch is split."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from feedline.errors import FeedlineError
from feedline.loader.recipes.batch import map_tensors, sample_count, take
from feedline.models.layout import needs_contiguous
from feedline.order.stream import rank_slice
from feedline.plan.training import TrainingKeys
from feedline.training.average import Average
from feedline.training.freezing import frozen
from feedline.training.generators import forked_generators
from feedline.training.optimizers import match_layouts
from feedline.training.ranks.exchange import Exchange
from feedline.training.ranks.group import Group
from feedline.training.ranks.sync_bn import synchronise_batch_norm
from feedline.training.task import Sums, Task


class Outcome(NamedTuple):
    """A step's figures over all ranks, still on the device."""

    names: list[str]  #: of the loss's terms
    #: [terms + 1, 2]: each term's sum and count, then the samples and 0.
    totals: Tensor


class _Objective(nn.Module):
    """Lets DDP see the task's whole forward pass, while the task sees the plain model."""

    def __init__(self, task: Task, model: Any) -> None:
        super().__init__()
        self.task, self.model = task, model

    def forward(self, batch: Any) -> dict[str, Any]:
        terms = self.task.loss(self.model, batch)
        if not hasattr(terms, "values") or not all(isinstance(t, tuple) for t in terms.values()):
            raise FeedlineError(
                f"{type(self.task).__name__}.loss must return {{name: (sum, count)}}."
            )
        return dict(terms)


class TrainStep:
    """The model with everything that changes it. Nothing here waits for the device."""

    def __init__(
        self, model: nn.Module, task: Task, optimizer: Optimizer, keys: TrainingKeys, group: Group
    ) -> None:
        self.model, self.optimizer = model, optimizer
        self.updates = 0
        self._samples = 0  # this rank's, in the step under way
        self._task, self._keys, self._group = task, keys, group
        self._dtype = compute_dtype(keys.precision, group.device)
        self.scaler = torch.amp.GradScaler(group.device.type, enabled=self._dtype == torch.float16)
        self._contiguous = needs_contiguous(model, group.device)
        if self._contiguous:
            model.to(memory_format=torch.contiguous_format)
            match_layouts(optimizer)
        # Left to itself, the compiler turns a CPU's convolutions to channels-last.
        kept: dict[str, Any] = {"options": {"layout_optimization": False}}
        how = kept if self._contiguous else {}
        self._local = _Objective(task, torch.compile(model, **how) if keys.compile else model)
        self._exchange = Exchange(self._local, group.device) if group.size > 1 else None
        if keys.sync_bn and group.size > 1:  # after DDP has looked, which refuses it on the CPU
            synchronise_batch_norm(model, group.device)
        self.average = Average(model, keys.ema) if keys.ema else None

    @property
    def result(self) -> nn.Module:
        """What is evaluated and saved."""
        return self.average.model if self.average else self.model

    @contextlib.contextmanager
    def training(self, freeze: Sequence[str] | None) -> Iterator[None]:
        """For the steps of a stage with this `freeze`. Without one, the run's own applies."""
        self.model.train()
        with frozen(self.model, (self._keys.freeze or ()) if freeze is None else freeze):
            if self._exchange:
                self._exchange.follow_freezing()
            yield

    def step(self, batch: Any, global_size: int | None) -> Outcome:
        """Learn from this rank's `batch`."""
        self._samples = sample_count(batch)
        if self._contiguous:  # the loader's images are channels-last, and a task may pass them on
            batch = map_tensors(batch, _contiguous)
        self.optimizer.zero_grad()
        if not self._keys.micro_batch:
            with self._exchanging(last=True):
                terms = self._forward(self._objective, batch)
                totals = self._totals([terms])
                self._backward(terms, self._group.size / _divisors(totals))
        elif self._task.shared_count and getattr(self.model, "shared_count", True):
            # Sums are back-propagated, over a rough count that keeps them within fp16's range.
            rough = global_size or self._keys.micro_batch
            seen = self._accumulate(self._split(batch, global_size, self._samples), [1 / rough])
            terms, totals = seen[0], self._totals(seen)
            torch._foreach_mul_(self._gradients(), self._group.size * rough / _divisors(totals)[0])
        else:
            parts = self._split(batch, global_size, self._samples)
            counts = _divisors(self._totals(self._rehearse(parts)))
            seen = self._accumulate(parts, self._group.size / counts)
            terms, totals = seen[0], self._totals(seen)
        if self._keys.clip_grad:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self._parameters(), self._keys.clip_grad)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.updates += 1
        if self.average:
            self.average.update(self.updates)
        return Outcome(list(terms), totals)

    @property
    def _objective(self) -> nn.Module:
        return self._exchange.forward if self._exchange else self._local

    def _split(self, batch: Any, global_size: int | None, samples: int) -> list[Any]:
        """Even micro-batches, and as many on each rank, as synchronised batch norm requires."""
        assert self._keys.micro_batch is not None
        longest = -(-global_size // self._group.size) if global_size else samples
        count = -(-longest // self._keys.micro_batch)
        if count > samples and self._keys.sync_bn:
            raise FeedlineError(
                "With sync_bn and micro_batch: 1, ranks must divide the batch evenly."
            )
        pieces = (rank_slice(samples, number, count) for number in range(count))
        return [take(batch, slice(piece.start, piece.stop)) for piece in pieces if piece]

    def _accumulate(self, parts: Sequence[Any], weights: Any) -> list[Sums]:
        seen = []
        for number, part in enumerate(parts, 1):
            with self._exchanging(number == len(parts)):
                terms = self._forward(self._objective, part)
                self._backward(terms, weights)
            seen.append({name: (total.detach(), count) for name, (total, count) in terms.items()})
        return list[Sums](seen)

    @torch.no_grad()
    def _rehearse(self, parts: Sequence[Any]) -> list[Sums]:
        """The loss's terms, leaving buffers and generators as they were."""
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        with forked_generators(self._group.device):
            seen = [self._forward(self._local, part) for part in parts]
        for buffer, before in buffers:
            buffer.copy_(before)
        return seen

    def _forward(self, objective: nn.Module, batch: Any) -> Sums:
        try:
            with autocast(self._group.device, self._dtype):
                return objective(batch)
        except (ValueError, RuntimeError) as error:  # the compiler wraps it in the latter
            if "Expected more than 1 value per channel" not in str(error):
                raise
            raise self._lone_value(sample_count(batch)) from error

    def _lone_value(self, samples: int) -> FeedlineError:
        """Why batch norm got one value per channel, of which it can take no variance."""
        ranks, micro = self._group.size, self._keys.micro_batch
        if samples > 1:
            cause = f"the model or the task hands it one of the batch's {samples} samples"
            cure = "Give that layer several samples at once, or put it in eval mode"
        elif self._samples > 1:
            cause = f"`micro_batch: {micro}` leaves a part of 1 of the {self._samples} samples"
            cure = f"Raise `micro_batch` to {max(3, (micro or 0) + 1)} or more"
        elif ranks > 1:
            cause = f"rank {self._group.rank} of {ranks} got 1 sample as its share of the batch"
            cure = f"Raise `batch_size` to {2 * ranks} or more, or set `sync_bn: true`"
        else:
            cause = "this batch has 1 sample"
            cure = "Raise `batch_size` to 2 or more; a DataLoader may also need drop_last=True"
        return FeedlineError(
            f"Batch norm cannot train on one value per channel, and {cause}. {cure}."
        )

    def _backward(self, terms: Sums, weights: Any) -> None:
        """`weights` has one entry per term, or one for all."""
        sums = [total.float() for total, _ in terms.values()]
        losses = [total * weights[at % len(weights)] for at, total in enumerate(sums)]
        self.scaler.scale(sum(losses[1:], losses[0])).backward()

    def _exchanging(self, last: bool) -> contextlib.AbstractContextManager[None]:
        return self._exchange.backward_pass(last) if self._exchange else contextlib.nullcontext()

    @torch.no_grad()
    def _totals(self, parts: Sequence[Sums]) -> Tensor:
        def scalar(value: Tensor | float) -> Tensor:
            if isinstance(value, Tensor):
                return value.to(self._group.device, torch.float32).reshape(())
            # Unlike `torch.tensor`, this copies nothing from the host.
            return torch.full((), value, dtype=torch.float32, device=self._group.device)

        rows = [[value for pair in terms.values() for value in pair] for terms in parts]
        columns = [sum(column[1:], column[0]) for column in zip(*rows, strict=True)]
        values = [scalar(value) for value in (*columns, self._samples, 0)]
        return self._group.sum(torch.stack(values).view(-1, 2))

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def _gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self._parameters() if parameter.grad is not None]


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision, torch.float32)


def autocast(device: torch.device, dtype: torch.dtype) -> contextlib.AbstractContextManager[Any]:
    return (
        contextlib.nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)
    )


def _contiguous(tensor: Tensor) -> Tensor:
    return tensor.contiguous() if tensor.layout == torch.strided else tensor


def _divisors(totals: Tensor) -> Tensor:
    counts = totals[:-1, 1]
    return torch.where(counts > 0, counts, 1)
