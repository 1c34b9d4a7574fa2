"""How exactly a GPU multiplies matrices."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def allows_tf32() -> bool:
    return torch.backends.cuda.matmul.allow_tf32


@contextmanager
def tensor_float(allowed: bool) -> Iterator[None]:
    """Within the block, products of float32 may or may not round their factors to TensorFloat-32's ten bits."""
    before, torch.backends.cuda.matmul.allow_tf32 = allows_tf32(), allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before


@contextmanager
def exact_products(needed: bool = True) -> Iterator[None]:
    """Full float32 on a GPU, for a layer that takes raw coordinates: ten bits would round 50 m to steps of 3 cm."""
    if not needed or not torch.cuda.is_available():
        yield
        return
    with tensor_float(False), torch.autocast("cuda", enabled=False):
        yield
