"""Runs the real `.cu` files on the CPU, under AddressSanitizer, in place of the CUDA driver.

Each file becomes a small program that serves launches over a pipe, so a fault ends that program and not the tests.
"""

import ctypes
import hashlib
import os
import re
import struct
import subprocess
from pathlib import Path

import torch
from filelock import FileLock

from pcdet_lite.ops.backend import compiler, dispatch, driver

HERE = Path(__file__).parent
CXX = [os.environ.get("CXX", "c++"), "-std=c++17", "-O1", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]
SANITIZE = ["-g1", "-fsanitize=address"]


class KernelFault(Exception):
    """The kernel left its arrays, hung, or was launched with the wrong arguments."""


class Shim:
    """`folder` holds the programs, and may be shared between processes. `edit(text)` can change a file."""

    def __init__(self, folder, edit=lambda text: text):
        self.folder, self.edit, self.servers = folder, edit, {}

    def install(self, monkeypatch):
        """Send CPU tensors down each op's CUDA side, and its launches here."""
        cuda, on_cpu = torch.DispatchKey.CUDA, dispatch.run_on_cpu

        def on_cuda(name, *args):
            op = getattr(torch.ops.pcdet_lite, name).default
            if not op.has_kernel_for_dispatch_key(cuda):  # a shortcut that a GPU never takes
                return on_cpu(name, *args)
            return op.redispatch(torch.DispatchKeySet(cuda), *args)

        monkeypatch.setattr(dispatch, "run_on_cpu", on_cuda)
        monkeypatch.setattr(driver, "run", self.run)

    def run(self, source, name, blocks, threads, device, values):
        if source not in self.servers:
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            self.servers[source] = subprocess.Popen([self._build(source)], **pipes)
        server = self.servers[source]
        try:
            server.stdin.write(struct.pack("64sqqq", name.encode(), blocks, threads, len(values)))
            server.stdin.writelines(map(_message, values))
            server.stdin.flush()
            for value in values:
                written = server.stdout.read(1)
                if not written:
                    raise BrokenPipeError
                if written[0]:
                    server.stdout.readinto(_bytes_of(value))
        except BrokenPipeError:
            report = self.servers.pop(source).communicate()[1].decode()
            raise KernelFault(f"{source}: {name} ended with status {server.returncode}. {report[:3000]}") from None

    def close(self):
        for server in self.servers.values():
            server.kill()  # a forked worker may still hold its input open
            server.communicate()

    def _build(self, source):
        text = self.edit((compiler.SOURCES / "cuda" / source).read_text())
        program = self.folder / f"{Path(source).stem}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        runtime = self.folder / "runtime.o"
        with FileLock(self.folder / "lock"):
            if not runtime.exists():
                _compile("-c", HERE / "runtime.cpp", "-o", runtime)
            if not program.exists():
                flags = ["-include", HERE / "cuda.h", "-I", compiler.SOURCES, "-xc++", "-"]
                names = re.findall(r"__attribute__\(\(used\)\) void\s+(\w+)\(", _compile(*flags, "-E", "-P", text=text))
                table = "".join(f"SHIM_KERNEL({name}), " for name in names)
                text = f'#line 1 "{source}"\n{text}\nconst Kernel kernels[] = {{{table}{{}}}};'
                _compile(runtime, *SANITIZE, *flags, "-o", program, text=text)
        return program


def _compile(*arguments, text=""):
    result = subprocess.run([*CXX, *arguments], input=text, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def _bytes_of(tensor):
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()) if tensor.nbytes else bytearray()


def _message(value):
    if isinstance(value, torch.Tensor):
        kind = b"b" if value.dtype == torch.bool else b"f" if value.is_floating_point() else b"i"
        return struct.pack("cb?q", kind, value.itemsize, True, value.nbytes) + bytes(_bytes_of(value))
    kind = {ctypes.c_bool: b"b", ctypes.c_int64: b"i", ctypes.c_double: b"f"}[type(value)]
    return struct.pack("cb?q", kind, ctypes.sizeof(value), False, ctypes.sizeof(value)) + bytes(value)
