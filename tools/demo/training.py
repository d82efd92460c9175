"""The resumable loop that every stage shares."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from tools.demo.muon import Muon

WARMUP_STEPS = 50
DECAY_SHARE = 0.6
SAVE_EVERY = 100


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    learning_rate: float
    average_decay: float

    def learning_rate_at(self, step: int) -> float:
        warmup = (step + 1) / WARMUP_STEPS
        decay = (1 - step / self.steps) / DECAY_SHARE
        return self.learning_rate * min(warmup, 1, decay)


def make_optimizers(model: nn.Module) -> list[torch.optim.Optimizer]:
    def is_hidden_matrix(name: str, parameter: Tensor) -> bool:
        return parameter.ndim > 1 and min(parameter.shape[:2]) > 8 and "embeddings" not in name

    trainable = [(name, parameter) for name, parameter in model.named_parameters() if parameter.requires_grad]
    matrices = [parameter for name, parameter in trainable if is_hidden_matrix(name, parameter)]
    others = [parameter for name, parameter in trainable if not is_hidden_matrix(name, parameter)]
    return [Muon(matrices), torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0)]


def train(stage: Stage, model: nn.Module, batch_loss: Callable[[Random], Tensor], work: Path) -> None:
    """Trains whatever part of the stage is not yet saved, and leaves the averaged weights in `model`."""
    optimizers = make_optimizers(model)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(stage.average_decay))
    parts: list[nn.Module | torch.optim.Optimizer] = [model, average, *optimizers]
    checkpoint = work / f"{stage.name}.pt"
    done = 0
    if checkpoint.exists():
        done, states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    losses: list[float] = []
    started = time.monotonic()
    for step in range(done, stage.steps):
        # Seeding each step makes a resumed run draw the same batches as an unbroken one.
        random = Random(f"{stage.name} {step}")
        torch.manual_seed(random.getrandbits(32))
        loss = batch_loss(random)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = stage.learning_rate_at(step)
            optimizer.step()
            optimizer.zero_grad()
        average.update_parameters(model)
        losses.append(loss.item())

        if len(losses) == SAVE_EVERY or step + 1 == stage.steps:
            unfinished = checkpoint.with_suffix(".part")
            torch.save((step + 1, [part.state_dict() for part in parts]), unfinished)
            unfinished.replace(checkpoint)
            mean, seconds = sum(losses) / len(losses), time.monotonic() - started
            print(f"{stage.name} {step + 1}/{stage.steps}: loss {mean:.5f}, {seconds:.0f} s", flush=True)
            losses.clear()
    model.load_state_dict(average.module.state_dict())
