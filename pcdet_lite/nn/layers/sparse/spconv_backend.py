"""spconv in place of our kernels, on a GPU where it is installed and works."""

from __future__ import annotations

import functools
import importlib
import logging
import re
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from pcdet_lite.nn.layers.sparse.tensor import Sparse, SparseTensor, VoxelFeatures
from pcdet_lite.ops.sparse_table import ConvGeometry

log = logging.getLogger(__name__)

OLDEST = (2, 3, 8)
TOLERANCE = 0.02  # of the largest value; either side may multiply in TensorFloat-32
MAX_VOXELS = 2**21  # spconv asserts on features of 2 GiB, which 128 channels reach at twice as many


def on_best_backend(voxels: VoxelFeatures) -> Sparse:
    # spconv fails on an empty input.
    if voxels.features.is_cuda and 0 < len(voxels.features) <= MAX_VOXELS and spconv_works(voxels.features.device):
        return SpconvTensor.of(voxels)
    return SparseTensor.of(voxels)


@dataclass(frozen=True)
class SpconvTensor:
    """It computes in float32: spconv has no bfloat16, and under autocast it would turn to float16."""

    inner: Any  # a spconv.pytorch.SparseConvTensor

    @classmethod
    def of(cls, voxels: VoxelFeatures) -> SpconvTensor:
        coords = voxels.coords.int().contiguous()  # spconv misreads any other layout, silently
        return cls(_spconv().SparseConvTensor(voxels.features, coords, voxels.grid, voxels.clouds))

    @property
    def features(self) -> Tensor:
        return self.inner.features

    def with_features(self, features: Tensor) -> SpconvTensor:
        return SpconvTensor(self.inner.replace_feature(features))

    def convolve(self, weight: Tensor, window: ConvGeometry) -> SpconvTensor:
        if window.submanifold and window.kernel == (1, 1, 1):  # spconv's shortcut for it reads the weight transposed
            return self.with_features(self.features.to(weight.dtype) @ weight.flatten(1).T)
        inner = self.inner.replace_feature(self.features.float())
        # spconv drops the inputs that a dense convolution would not reach, so give it a grid where there are none.
        sizes = zip(window.out_grid(inner.spatial_shape), window.kernel, window.stride, window.padding, strict=True)
        needed = [(outputs - 1) * stride + size - 2 * padding for outputs, size, stride, padding in sizes]
        inner.spatial_shape = list(map(max, inner.spatial_shape, needed))
        layer = _layer(weight.shape[-1], len(weight), window)
        layer.train(torch.is_grad_enabled())  # in eval mode it has no gradient
        # spconv runs on the current device, and not on its tensors'.
        with torch.autocast(weight.device.type, enabled=False), torch.cuda.device(weight.get_device()):
            output = torch.func.functional_call(layer, {"weight": weight.float()}, inner)
        if window.submanifold:
            self.inner.indice_dict.update(output.indice_dict)  # a residual block goes on from its input
        else:
            output.indice_dict = {}  # the tables of the level before
        return SpconvTensor(output)

    def voxels(self) -> VoxelFeatures:
        return VoxelFeatures(self.features, self.inner.indices, tuple(self.inner.spatial_shape), self.inner.batch_size)


@functools.cache
def spconv_works(device: torch.device) -> bool:
    """Whether spconv agrees with our kernels on this device. Says once which of the two runs, and why."""
    try:
        _spconv()
        with torch.inference_mode(False), torch.autocast(device.type, enabled=False):
            agrees = _agrees(device, gradients=False) and _agrees(device, gradients=True)
        fault = None if agrees else "gave wrong values in its self-test"
    except Exception as error:  # a build for another GPU, CUDA or numpy fails in many ways
        missing = isinstance(error, ModuleNotFoundError) and str(error.name).partition(".")[0] == "spconv"
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        fault = "is not installed" if missing else f"failed its self-test ({cause})"
    choice = f"our own kernels, because spconv {fault}" if fault else "spconv, which passed its self-test"
    log.info(f"Sparse convolution on {device} uses {choice}.")
    return fault is None


def _agrees(device: torch.device, gradients: bool) -> bool:
    random = torch.Generator().manual_seed(0)  # not the run's own, whose draws must not depend on the backend
    coords = (torch.rand(2, 7, 12, 12, generator=random) < 0.2).nonzero().to(device)
    shapes = (len(coords), 5), (16, 3, 3, 3, 5), (32, 3, 3, 3, 16), (32, 3, 1, 1, 32)  # as the presets begin and end
    features, first, second, last = leaves = [
        torch.randn(s, generator=random).to(device).requires_grad_() for s in shapes
    ]

    def results(sparse: Sparse) -> list[Tensor]:
        sparse = sparse.convolve(first, ConvGeometry()).convolve(second, ConvGeometry(stride=(2, 2, 2)))
        bev = sparse.convolve(last, ConvGeometry((3, 1, 1), (2, 1, 1), (0, 0, 0))).voxels().to_map()
        return [bev, *(torch.autograd.grad(bev.square().sum(), leaves) if gradients else ())]

    with torch.set_grad_enabled(gradients):
        voxels = VoxelFeatures(features, coords, (7, 12, 12), 2)
        pairs = zip(results(SparseTensor.of(voxels)), results(SpconvTensor.of(voxels)), strict=True)
        return all((ours - theirs).abs().max() <= TOLERANCE * ours.abs().max() for ours, theirs in pairs)


def _spconv() -> ModuleType:
    version = importlib.import_module("spconv").__version__
    if tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST:  # its self-test would end the process with SIGFPE
        raise ImportError(f"version {version} is too old; install {'.'.join(map(str, OLDEST))} or later")
    return importlib.import_module("spconv.pytorch")


@functools.cache
def _layer(in_channels: int, out_channels: int, window: ConvGeometry) -> torch.nn.Module:
    """One of spconv's layers, with no weights of its own. Those with one key share their level's table."""
    with torch.device("meta"):
        if window.submanifold:
            return _spconv().SubMConv3d(
                in_channels, out_channels, window.kernel, bias=False, indice_key=str(window.kernel)
            )
        return _spconv().SparseConv3d(
            in_channels, out_channels, window.kernel, window.stride, window.padding, bias=False
        )
