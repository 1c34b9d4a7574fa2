"""Muon (Jordan et al., 2024): momentum whose every direction is scaled to the same length."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ROUNDS = 5
MIN_SIDE = 16  # narrower layers read raw inputs or write predictions, and learn better with AdamW
NEGLIGIBLE = 1e-9  # of a matrix's norm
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
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_SIDE:
                    by_shape[weight.shape].append(weight)
                    taken.append((weight, weight.grad))
            for weights in by_shape.values():
                self._update(weights, group)
        for weight, _ in taken:
            weight.grad = None  # AdamW passes over these
        super().step()
        for weight, grad in taken:
            weight.grad = grad
        return loss

    def _update(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        """Weights of one shape go together, so that a GPU gets few and large operations."""
        for weight in weights:
            if not self.state[weight]:  # AdamW loads no state without a step
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        beta, momenta = group["betas"][0], [self.state[weight]["momentum"] for weight in weights]
        grads = [weight.grad for weight in weights if weight.grad is not None]
        torch._foreach_lerp_(momenta, grads, 1 - beta)
        updates = orthogonalise(torch.stack(torch._foreach_lerp(grads, momenta, beta)).flatten(2))
        rate = group["lr"] * ADAM_RMS * max(updates.shape[1:]) ** 0.5
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_sub_(weights, updates.view(-1, *weights[0].shape).unbind(), alpha=rate)


def orthogonalise(matrices: Tensor) -> Tensor:
    """`[B, M, N]` matrices with their singular values pushed to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT.contiguous()
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    # A dead unit's momentum decays to subnormal numbers, whose products are a hundred times slower on Intel CPUs.
    matrices = matrices.hardshrink(NEGLIGIBLE)
    for _ in range(ROUNDS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices.contiguous()
