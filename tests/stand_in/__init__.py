"""A stand-in for CUDA devices, in a torch that was built without them.

Its tensors are ordinary tensors in host memory that are labelled `cuda:0`, so autograd, autocast, Lightning and our own
code all take their CUDA branches. Each torch op relabels its arguments, runs the CPU kernel, and labels them back.
Our `.cu` kernels run on the shim.
"""

import ctypes
import functools
import subprocess
import sys
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch._dynamo  # its import must see the real `torch.cuda`
from filelock import FileLock

from pcdet_lite.ops.backend import dispatch, driver
from tests.ops.shim import CXX
from tests.stand_in import rules

AVAILABLE = sys.platform == "linux" and not torch.backends.cuda.is_built()
NAME = "Stand-in on the CPU"
CPU = -1
# The shim plays each thread of these in turn, which takes too long for a whole run.
SLOW_OPS = (
    *("ball_query", "farthest_point_sample", "sparse_neighbors"),
    *("kernel_points_backward", "kernel_sums", "kernel_sums_backward"),
)
TORCH = Path(torch.__file__).parent


class StandIn:
    """One for each process. It does nothing outside `plugged_in`."""

    def __init__(self, shim):
        self.shim, self.waits = shim, Counter()
        # Autograd starts a thread for each device that it finds in its first pass, and then refuses to fork.
        torch.ones((), requires_grad=True).backward()
        self.native = ctypes.PyDLL(_build(shim.folder))
        self.native.label_tensor.argtypes = self.native.label_storage.argtypes = [ctypes.c_void_p, ctypes.c_int]
        self.native.install()
        self.library = torch.library.Library("aten", "IMPL")
        for op in _backend_ops():
            self.library.impl(op, functools.partial(self._run, op, op.overloadpacket.__name__), "CUDA")

    @contextmanager
    def plugged_in(self, devices=1):
        native = self.native
        with pytest.MonkeyPatch.context() as patch, torch.autograd.set_multithreading_enabled(False):
            for name, answer in self._queries(devices).items():
                patch.setattr(torch.cuda, name, answer)
            patch.setattr(torch.UntypedStorage, "clone", _clone)
            patch.setattr(driver, "run", self._launch)
            patch.setitem(sys.modules, "spconv.pytorch", None)  # its CPU build must not see these tensors
            native.set_device_count(devices)
            try:
                yield self
            finally:
                native.set_device(0)
                native.set_device_count(0)

    @contextmanager
    def quickly(self):
        """Gives the slowest of our ops to their C++ kernels."""
        with torch.library._scoped_library("pcdet_lite", "IMPL") as library:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
                for name in SLOW_OPS:
                    library.impl(name, functools.partial(self._run_in_cpp, name), "CUDA", allow_override=True)
            yield

    @contextmanager
    def counting_waits(self):
        """A Counter of the block's waits for the device, by the name of the nearest file outside torch."""
        self.waits = Counter()
        yield self.waits
        self.waits = Counter()

    def _run(self, op, name, *args, **kwargs):
        tensors = list(rules.tensors_in([*args, *kwargs.values()]))
        if len(tensors) > 1:
            rules.check_devices(op, name, args, tensors)
        if rules.waits(name, args, kwargs):
            self.waits[_caller()] += 1
        if (device := kwargs.get("device")) is not None:
            kwargs |= {"device": torch.device("cpu")}
        else:
            device = args[0].device if name == "copy_" else next(t.device for t in tensors if t.is_cuda)
        index = self._index(device) if device.type == "cuda" else CPU
        storages = [arg._cdata for arg in args[1:2] if torch.is_storage(arg)]  # of `set_`
        with self._on_the_cpu(tensors), torch._C._AutoDispatchBelowADInplaceOrView():
            for storage in storages:
                self.native.label_storage(storage, CPU)
            multiplies = name in rules.PRODUCTS or name in rules.CONVOLUTIONS
            result = rules.multiply(op, name, args, kwargs) if multiplies else op(*args, **kwargs)
        for tensor in rules.tensors_in([result]):
            self.native.label_tensor(tensor._cdata, index)
        return result

    def _run_in_cpp(self, name, *args):
        tensors = list(rules.tensors_in(args))
        rules.check_devices(getattr(torch.ops.pcdet_lite, name).default, name, args, tensors)
        with self._on_the_cpu(tensors):
            dispatch.run_on_cpu(name, *args)

    def _launch(self, source, name, blocks, threads, device, values):
        assert device.type == "cuda", f"{name} was launched on {device}"
        self.shim.run(source, name, blocks, threads, device, values)

    @contextmanager
    def _on_the_cpu(self, tensors):
        labels = [(tensor._cdata, tensor.get_device()) for tensor in tensors if tensor.is_cuda]
        for tensor, _ in labels:
            self.native.label_tensor(tensor, CPU)
        try:
            yield
        finally:
            for tensor, index in labels:
                self.native.label_tensor(tensor, index)

    def _index(self, device):
        index = device if isinstance(device, int | None) else torch.device(device).index
        return self.native.current_device() if index is None else index

    def _queries(self, devices):
        """What replaces each of these functions of `torch.cuda`."""

        def exchange(index):
            before = self.native.current_device()
            self.native.set_device(before if index < 0 else index)
            return before

        answers = {
            "is_available": True,
            "is_bf16_supported": True,
            "device_count": devices,
            "get_device_properties": SimpleNamespace(name=NAME, major=8, minor=0, total_memory=0),
            "get_rng_state": torch.zeros(0, dtype=torch.uint8),
            "get_rng_state_all": [],
            "is_current_stream_capturing": False,
            "max_memory_allocated": 0,
        }
        idle = "_lazy_init empty_cache manual_seed manual_seed_all reset_peak_memory_stats set_rng_state synchronize"
        answers |= dict.fromkeys([*idle.split(), "set_rng_state_all"])
        return {name: lambda *args, answer=answer, **kwargs: answer for name, answer in answers.items()} | {
            "current_device": lambda: self._index(None),
            "set_device": lambda device: exchange(self._index(device)),
            "_exchange_device": exchange,
            "_maybe_exchange_device": exchange,
        }


def _backend_ops():
    """Each op that has a kernel of its own. `_to_copy` is left to torch, which makes it of `empty` and `copy_`."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    backends = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    served = ("CUDA", "CompositeImplicitAutograd")
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = full_name.partition("::")
        name, _, overload = rest.partition(".")
        if namespace != "aten" or name in ("_to_copy", "detach", "alias"):
            continue
        if any(has(full_name, key) for key in backends) and not any(has(full_name, key) for key in served):
            yield getattr(getattr(torch.ops.aten, name), overload or "default")


def _clone(storage):
    """For `deepcopy`: this torch cannot make a storage on a GPU, except through a tensor."""
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage).clone().untyped_storage()


def _caller():
    frame = sys._getframe()
    while frame.f_code.co_filename.startswith((str(TORCH), __file__)):
        frame = frame.f_back
    return Path(frame.f_code.co_filename).stem


def _build(folder):
    library = folder / "stand_in.so"
    with FileLock(folder / "lock"):
        if not library.exists():
            flags = ["-std=c++20", "-shared", "-fPIC", f"-I{TORCH}/include", f"-L{TORCH}/lib", "-lc10", "-ltorch_cpu"]
            subprocess.run([CXX[0], Path(__file__).with_name("device.cpp"), *flags, "-o", library], check=True)
    return str(library)
