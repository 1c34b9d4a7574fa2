"""Cross-entropy over labelled points, with a weight for each class."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite.structures import UNLABELLED, Choice, UserError

MAX_WEIGHT = 10.0  # the commonest class has 1


class PointLoss(nn.Module):
    """Weighted cross-entropy. `weights` are by class name, and 1 by default."""

    weights: Tensor

    def __init__(self, classes: Sequence[str], weights: Mapping[str, float]) -> None:
        super().__init__()
        if unknown := [name for name in weights if name not in classes]:
            raise UserError(
                f"model.class_weights names {', '.join(unknown)}, but data.classes is [{', '.join(classes)}]."
            )
        self.register_buffer("weights", torch.tensor([float(weights.get(name, 1)) for name in classes]), False)

    def forward(self, logits: Tensor, labels: Tensor | None) -> Tensor:
        """Return the weighted mean over the labelled points, or 0 if there are none."""
        if labels is None:
            labels = torch.full([len(logits)], UNLABELLED, device=logits.device)
        total = F.cross_entropy(logits.float(), labels, self.weights, ignore_index=UNLABELLED, reduction="sum")
        return total / (self.weights[labels] * (labels != UNLABELLED)).sum().clamp(min=1e-6)


def choose_weights(counts: Mapping[str, int]) -> Choice:
    most = max(counts.values())
    weights = {name: round(min((most / count) ** 0.5, MAX_WEIGHT), 1) for name, count in counts.items() if count}
    return Choice(weights, f"the square root of each class's rarity, up to {MAX_WEIGHT:g}")
