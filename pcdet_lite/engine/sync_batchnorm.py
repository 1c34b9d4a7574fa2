"""Batch norm over all ranks. Torch's own needs a GPU, and would replace our layers with ones that refuse one row."""

from functools import partial

import torch
import torch.distributed as dist
from lightning.pytorch.plugins import LayerSync
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class SyncBatchNorm(LayerSync):
    def apply(self, model: nn.Module) -> nn.Module:
        for norm in _norms(model):
            vars(norm).update(forward=partial(_forward, norm), synced=True)
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        for norm in _norms(model):
            for name in ("forward", "synced"):
                vars(norm).pop(name, None)
        return model


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> Tensor:
        return _SumOverRanks.apply(gradient)


def _norms(model: nn.Module) -> list[_BatchNorm]:
    return [m for m in model.modules() if isinstance(m, _BatchNorm) and m.affine and m.track_running_stats]


def _forward(norm: _BatchNorm, values: Tensor) -> Tensor:
    """`values` is [N, C, ...]. Every rank takes the same path whatever its N, or the collectives would not pair up."""
    if not norm.training:
        return type(norm).forward(norm, values)
    assert norm.running_mean is not None and norm.running_var is not None and norm.num_batches_tracked is not None
    axes, shape = [0, *range(2, values.ndim)], [-1] + [1] * (values.ndim - 2)
    rows, own = values.float(), values.numel() // norm.num_features
    # The moments are taken about this rank's mean and joined in float64, so that a large mean costs no precision.
    centre = rows.detach().sum(axes) / max(own, 1)
    centred, centre = rows - centre.view(shape), centre.double()
    first, second = centred.sum(axes).double(), centred.square().sum(axes).double()
    moments = [torch.full_like(centre, own), first + own * centre, second + 2 * centre * first + own * centre**2]
    count, total, squares = _SumOverRanks.apply(torch.stack(moments))

    enough = count > 1  # as in SafeBatchNorm1d, fewer rows get the running statistics
    count = count.detach().clamp(min=2)
    mean = torch.where(enough, total / count, norm.running_mean)
    variance = torch.where(enough, (squares / count - mean**2).clamp(min=0), norm.running_var)
    with torch.no_grad():
        norm.num_batches_tracked += enough[0]
        momentum = enough * (1 / norm.num_batches_tracked.clamp(min=1) if norm.momentum is None else norm.momentum)
        norm.running_mean.lerp_(mean.float(), momentum)
        norm.running_var.lerp_((variance * count / (count - 1)).float(), momentum)
    scale = norm.weight * (variance + norm.eps).rsqrt()
    shift = norm.bias + (centre - mean) * scale
    return torch.addcmul(shift.float().view(shape), centred, scale.float().view(shape)).to(values.dtype)
