"""How an op behaves on a GPU and not on the CPU: what it refuses, when it waits, and how it rounds."""

import torch

# Ops that, like the pointwise ones, take a CPU tensor with no dimensions as a number.
TAKE_NUMBERS = {"fill_", "masked_fill", "masked_fill_", "index_fill_", "where", "floor_divide", "floor_divide_"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # they copy CPU indices to the device
# Their result goes to the host, or has a size that depends on the values.
READS = {
    *("_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount"),
    *("_unique", "_unique2", "unique_dim", "unique_consecutive"),
}
PRODUCTS = {"mm", "addmm", "addmm_", "bmm", "baddbmm", "baddbmm_"}
CONVOLUTIONS = {"convolution", "convolution_backward"}


def tensors_in(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def check_devices(op, name, args, tensors):
    """Raises torch's own error if the tensors are on several devices."""
    if name == "copy_" or len({tensor.get_device() for tensor in tensors}) == 1:
        return
    if name in INDEXING and args[0].is_cuda:
        tensors = [t for t in tensors if t.is_cuda or (t.ndim and not any(t is index for index in args[1]))]
    elif torch.Tag.pointwise in op.tags or name in TAKE_NUMBERS or name.startswith("_foreach"):
        written = args[0] if name.endswith("_") else None
        tensors = [t for t in tensors if t.is_cuda or t.ndim or t is written]
    if len(devices := sorted({str(tensor.device) for tensor in tensors})) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {op} got {' and '.join(devices)}.")


def waits(name, args, kwargs):
    """Whether the host would wait for the device's queue to empty."""
    if name == "copy_":
        to, source, non_blocking = [*args, False][:3]
        return torch.is_tensor(source) and to.is_cuda != source.is_cuda and to.numel() > 0 and not non_blocking
    if name in INDEXING:
        return any(index.is_cpu or index.dtype == torch.bool for index in tensors_in(args[1]))
    return name in READS or (name == "repeat_interleave" and kwargs.get("output_size") is None)


def uses_tf32(name):
    if name in CONVOLUTIONS:
        return torch.backends.cudnn.allow_tf32
    return name in PRODUCTS and torch.backends.cuda.matmul.allow_tf32


def multiply(op, name, args, kwargs):
    """A product as tensor cores make it: float32 sums, of factors that are half floats or cut to TensorFloat-32."""
    first = 1 if "add" in name else 0  # the factors follow the term that is added
    factors = range(first, first + (3 if name == "convolution_backward" else 2))
    dtype = args[first].dtype
    if dtype == torch.float32 and uses_tf32(name):
        return op(*(_to_tf32(arg) if i in factors else arg for i, arg in enumerate(args)), **kwargs)
    if dtype.itemsize != 2 or any(tensor.dtype != dtype for tensor in tensors_in([*args, *kwargs.values()])):
        return op(*args, **kwargs)
    out = args[0] if name.endswith("_") else kwargs.pop("out", None)
    wide = getattr(torch.ops.aten, name.rstrip("_"))(*(a.float() if torch.is_tensor(a) else a for a in args), **kwargs)
    if out is not None:
        return out.resize_(wide.shape).copy_(wide) if out.shape != wide.shape else out.copy_(wide)
    return wide.to(dtype) if torch.is_tensor(wide) else tuple(t if t is None else t.to(dtype) for t in wide)


def _to_tf32(values):
    return ((values.view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)
