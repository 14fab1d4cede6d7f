"""Runs the training loop of a transformer encoder, which can stop at any time and resume from a checkpoint."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR
from transformers import get_linear_schedule_with_warmup

from threadsift import storage
from threadsift.log import log
from threadsift.model.recipes.careful.network import DEVICE

HEAD_LEARNING_RATE = 1e-3
WARM_UP_SHARE = 0.04
# A small set gets up to `MOST_EPOCHS` epochs to reach `ENOUGH_STEPS`, and as many as it takes to reach `FEWEST_STEPS`.
ENOUGH_STEPS = 1000
MOST_EPOCHS = 3
FEWEST_STEPS = 60
SECONDS_BETWEEN_CHECKPOINTS = 300
Rows = NDArray[np.int64]  # The indices of one batch's examples.


@dataclass(frozen=True)
class Schedule:
    """A schedule holds the settings of one training run."""

    learning_rate: float
    batch_size: int
    epochs: int = 1  # A small set gets more, for enough steps.
    seed: int = 0  # It decides which rows are drawn, and their order.
    checkpoint: Path | None = None  # Training resumes from this file if it exists.


def drawn_batches(weights: NDArray[np.float64], schedule: Schedule) -> list[Rows]:
    """Returns the batches of all epochs. A weight below 1 is the row's chance of being drawn in an epoch."""
    rng = np.random.default_rng(schedule.seed)
    chances = weights / min(weights.max(), 1)  # If all are below 1, they are scaled up until the largest is 1.
    batches: list[Rows] = []
    epochs = 0
    while _needs_another_epoch(schedule, epochs, len(batches)):
        is_drawn = rng.random(len(chances)) < chances
        rows = rng.permutation(np.flatnonzero(is_drawn))
        batches += np.array_split(rows, math.ceil(len(rows) / schedule.batch_size))
        epochs += 1
    return batches


def _needs_another_epoch(schedule: Schedule, epochs: int, steps: int) -> bool:
    wanted_steps = ENOUGH_STEPS if epochs < MOST_EPOCHS else FEWEST_STEPS
    return epochs < schedule.epochs or steps < wanted_steps


def descend(
    layers: list[torch.Tensor],
    heads: list[torch.Tensor],
    batches: list[Rows],
    loss: Callable[[Rows], torch.Tensor],
    schedule: Schedule,
) -> None:
    """Minimises `loss` with one AdamW step a batch.

    `layers` are the pretrained parameters, which learn at the schedule's rate. `heads` are the new ones on top of them,
    which learn at `HEAD_LEARNING_RATE`.
    """
    groups = [{"params": layers}, {"params": heads, "lr": HEAD_LEARNING_RATE}]
    optimiser = torch.optim.AdamW(groups, schedule.learning_rate, fused=True)
    rates = get_linear_schedule_with_warmup(optimiser, int(WARM_UP_SHARE * len(batches)), len(batches))
    parameters = [*layers, *heads]
    if schedule.checkpoint and schedule.checkpoint.exists():
        _load_checkpoint(schedule.checkpoint, parameters, optimiser, rates)
    saved_at = time.monotonic()
    steps_between_logs = max(1, len(batches) // 20)
    steps_done = rates.last_epoch  # PyTorch's schedulers call a step an epoch.
    for step in range(steps_done, len(batches)):
        if step % steps_between_logs == 0:
            log.info("Training the encoder on the %s, step %d of %d", DEVICE, step + 1, len(batches))
        loss(batches[step]).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        rates.step()
        optimiser.zero_grad()
        is_due = time.monotonic() > saved_at + SECONDS_BETWEEN_CHECKPOINTS or step == len(batches) - 1
        if schedule.checkpoint and is_due:
            _save_checkpoint(schedule.checkpoint, parameters, optimiser, rates)
            saved_at = time.monotonic()


def _save_checkpoint(path: Path, parameters: list[torch.Tensor], optimiser: Optimizer, rates: LambdaLR) -> None:
    """Saves the parameters, the optimiser's state and the step reached, replacing the file only once it is whole."""
    state = {"parameters": parameters, "optimiser": optimiser.state_dict(), "rates": rates.state_dict()}
    with storage.replacing(str(path.absolute())) as sink:
        torch.save(state, sink)


def _load_checkpoint(path: Path, parameters: list[torch.Tensor], optimiser: Optimizer, rates: LambdaLR) -> None:
    """Restores the parameters, the optimiser's state and the step reached, in place."""
    saved = torch.load(path, DEVICE, weights_only=True)
    for parameter, values in zip(parameters, saved["parameters"], strict=True):
        parameter.data.copy_(values.data)
    optimiser.load_state_dict(saved["optimiser"])
    rates.load_state_dict(saved["rates"])
