"""The optimizer, and its schedule as a function of how far the run has come."""

import math
from typing import Annotated, Any, Literal

import torch
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat
from pydantic.dataclasses import dataclass

from pcdet_lite.models.muon import Muon

Share = Annotated[float, Field(ge=0, lt=1)]

ONE_CYCLE_START, ONE_CYCLE_END = 0.1, 1e-5  # of the peak rate
ONE_CYCLE_MOMENTUM_DIP = 0.1


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Optimization:
    """The optimizer and its schedule: the keys under `optimizer`.

    The schedule is a function of the share of the run that is done, so a run can be resumed with another length.

    Args:
        name: The optimizer. `muon` uses Muon for the hidden layers' weights, and AdamW for the rest.
        lr: The peak learning rate.
        weight_decay: Decoupled from the gradient, except for `sgd`.
        momentum: SGD's momentum, or Adam's β1.
        beta2: Adam's β2.
        schedule: How the rate changes over the run.
        warmup: For `one_cycle`: the share of the run before the peak.
        milestones: For `steps`: the shares of the run at which the rate falls to a tenth.
        final_factor: For `exponential`: the share of the rate that is left at the end.
        freeze_norms: The share of the run, at its end, in which batch norm uses its running statistics.
        average: The decay, for each step, of a moving average of the weights. That is then scored and saved. 0 is none.
    """

    name: Literal["adamw", "muon", "sgd"] = "adamw"
    lr: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0.01
    momentum: Share = 0.95
    beta2: Share = 0.99
    schedule: Literal["one_cycle", "steps", "exponential"] = "one_cycle"
    warmup: Share = 0.4
    milestones: tuple[Share, ...] = ()
    final_factor: PositiveFloat = 0.01
    freeze_norms: Share = 0.0
    average: Share = 0.0

    def build(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """Return the optimizer. A group may state its own peak `lr`, or an `lr_factor`, and its own `weight_decay`."""
        groups = [
            group | {f"own_{key}": group[key] for key in ("lr", "weight_decay") if key in group} for group in groups
        ]
        if self.name == "sgd":
            return torch.optim.SGD(groups, self.lr, self.momentum, weight_decay=self.weight_decay)
        kind = Muon if self.name == "muon" else torch.optim.AdamW
        return kind(groups, self.lr, (self.momentum, self.beta2), weight_decay=self.weight_decay, foreach=True)

    def apply(self, optimizer: torch.optim.Optimizer, progress: float) -> float:
        """Set the rate and the momentum for this point of the run, from 0 to 1, and return the rate."""
        factor, momentum = self._at(progress)
        for group in optimizer.param_groups:
            group["lr"] = group.get("own_lr", self.lr) * factor * group.get("lr_factor", 1.0)
            group["weight_decay"] = group.get("own_weight_decay", self.weight_decay)
            group.update({"momentum": momentum} if self.name == "sgd" else {"betas": (momentum, self.beta2)})
        return self.lr * factor

    def _at(self, progress: float) -> tuple[float, float]:
        """Return the share of the peak rate, and the momentum."""
        if self.schedule == "steps":
            return 0.1 ** sum(progress >= milestone for milestone in self.milestones), self.momentum
        if self.schedule == "exponential":
            return self.final_factor**progress, self.momentum
        if progress < self.warmup:
            floor, height = ONE_CYCLE_START, _cosine_rise(progress / self.warmup)
        else:
            floor, height = ONE_CYCLE_END, _cosine_rise((1 - progress) / (1 - self.warmup))
        return floor + (1 - floor) * height, max(0.0, self.momentum - ONE_CYCLE_MOMENTUM_DIP * height)


def _cosine_rise(share: float) -> float:
    return (1 - math.cos(math.pi * share)) / 2
