"""How exactly a GPU multiplies matrices."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Torch 2.9 brought a new switch, and refuses to read the old one once a program has set the new.
_MATMUL = torch.backends.cuda.matmul
_SWITCH, _OFF, _ON = (
    ("fp32_precision", "ieee", "tf32") if hasattr(torch.backends, "fp32_precision") else ("allow_tf32", False, True)
)


def allows_tf32() -> bool:
    return getattr(_MATMUL, _SWITCH) == _ON


@contextmanager
def tensor_float(allowed: bool) -> Iterator[None]:
    """Within the block, products of float32 may or may not round their factors to TensorFloat-32's ten bits."""
    before = getattr(_MATMUL, _SWITCH)
    try:
        old: bool | None = _MATMUL.allow_tf32
    except RuntimeError:
        old = None
    if old is not None:  # torch's own code may read either switch, and they must agree
        _MATMUL.allow_tf32 = allowed
    setattr(_MATMUL, _SWITCH, _ON if allowed else _OFF)
    try:
        yield
    finally:
        if old is not None:
            _MATMUL.allow_tf32 = old
        setattr(_MATMUL, _SWITCH, before)


@contextmanager
def exact_products(needed: bool = True) -> Iterator[None]:
    """Full float32 on a GPU, for a layer that takes raw coordinates: ten bits would round 50 m to steps of 3 cm."""
    if not needed or not torch.cuda.is_available():
        yield
        return
    with tensor_float(False), torch.autocast("cuda", enabled=False):
        yield
