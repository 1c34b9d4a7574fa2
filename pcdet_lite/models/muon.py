"""Muon (Jordan et al., 2024): momentum whose every direction is scaled to the same length."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ROUNDS = 5
MIN_SIDE = 16  # narrower layers read raw inputs or write predictions, and learn better with AdamW
ADAM_RMS = 0.2  # the usual size of AdamW's update, so that both share one rate


class Muon(torch.optim.AdamW):
    """Muon for the hidden layers' weights and AdamW for the rest.

    torch's own takes two-dimensional weights only, and works in bfloat16, which most CPUs emulate slowly.
    """

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        taken = []
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_SIDE:
                    self._update(weight, group)
                    taken.append((weight, weight.grad))
                    weight.grad = None  # AdamW passes over these
        super().step()
        for weight, grad in taken:
            weight.grad = grad
        return loss

    def _update(self, weight: Tensor, group: dict[str, Any]) -> None:
        assert weight.grad is not None
        state, beta = self.state[weight], group["betas"][0]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))  # AdamW loads no state without a step
        state["momentum"].lerp_(weight.grad, 1 - beta)
        update = orthogonalise(weight.grad.lerp(state["momentum"], beta).flatten(1))
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(update.view(weight.shape), alpha=group["lr"] * ADAM_RMS * max(update.shape) ** 0.5)


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with its singular values pushed to about 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T.contiguous()
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
