"""Read another toolbox's checkpoint as data, and account for each of its tensors."""

import fnmatch
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pcdet_lite.structures import UserError

WEIGHT_KEYS = ("model_state", "model_state_dict", "state_dict")  # OpenPCDet, KPConv-PyTorch, mmdetection3d
# What those toolboxes pickle into their optimizer's state and their logs. None of it is needed, so none is built.
SKIPPED_TYPES = (
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray._reconstruct",
    "mmengine.logging.history_buffer.HistoryBuffer",
    "builtins.getattr",  # how a HistoryBuffer pickles its methods
)


class _Skipped:
    """Stands in for each of `SKIPPED_TYPES`, and ignores what it is given."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class PeerWeights:
    """The tensors of a peer's checkpoint, and the state dict of ours that an importer builds from them.

    Args:
        path: The peer's file. It is loaded with `weights_only=True`, so it runs no code.

    Attributes:
        content: The whole file, for the entries beside the weights.
        tensors: The peer's state dict. Reading it does not count as using a tensor.
        converted: Our state dict so far.
        sources: The peer's name for each entry of `converted`.
        left_out: The reason for each tensor, or other entry of the file, that is not carried over.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path).expanduser()
        self.content = _read(self.path)
        key = next((key for key in WEIGHT_KEYS if isinstance(self.content.get(key), dict)), None)
        state = self.content[key] if key else self.content
        # DistributedDataParallel puts `module.` before every name.
        self.tensors = {str(name).removeprefix("module."): t for name, t in state.items() if isinstance(t, Tensor)}
        if not self.tensors:
            raise UserError(f"{self.path} holds no weights under {', '.join(WEIGHT_KEYS)}, or at its top level.")
        self.converted: dict[str, Tensor] = {}
        self.sources: dict[str, str] = {}
        beside = [name for name, entry in self.content.items() if key and name != key and _holds_tensor(entry)]
        self.left_out = dict.fromkeys(beside, "the state of the training, not of the network")
        self._used: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.tensors

    def matching(self, pattern: str) -> list[str]:
        """The names that fit a glob, such as `backbone_3d.*`."""
        return [name for name in self.tensors if fnmatch.fnmatchcase(name, pattern)]

    def take(self, name: str) -> Tensor:
        """A copy of a tensor, in float32 unless it holds integers. It now counts as used."""
        if name not in self.tensors:
            raise self.mismatch(f"the config calls for {name}, which the file lacks")
        self._used.add(name)
        tensor = self.tensors[name].detach()
        if not tensor.isfinite().all():
            raise UserError(f"{name} in {self.path} holds NaN or infinite values. Take an earlier checkpoint.")
        return tensor.to(torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=True)

    def copy(self, ours: str, theirs: str, change: Callable[[Tensor], Tensor] | None = None) -> None:
        """Make their tensor ours, after `change`, which may reshape or reorder it."""
        tensor = self.take(theirs)
        try:
            self.converted[ours] = (change(tensor) if change else tensor).contiguous()
        except (RuntimeError, IndexError) as error:
            raise self.mismatch(f"{theirs} has shape {list(tensor.shape)}, which does not fit the config") from error
        self.sources[ours] = theirs

    def copy_norm(self, ours: str, theirs: str, *, bias: str | None = None, extra_eps: float = 0.0) -> None:
        """Copy a batch norm. Both corrections are exact in evaluation mode.

        Args:
            ours: Our layer.
            theirs: Their layer.
            bias: A bias that they add just before the norm, and we lack. It is folded into the running mean.
            extra_eps: Their eps less ours. It is folded into the running variance.
        """
        self.copy(f"{ours}.weight", f"{theirs}.weight")
        self.copy(f"{ours}.bias", f"{theirs}.bias")
        self.copy(
            f"{ours}.running_mean", f"{theirs}.running_mean", lambda mean: mean - (self.take(bias) if bias else 0)
        )
        self.copy(f"{ours}.running_var", f"{theirs}.running_var", lambda variance: variance + extra_eps)
        count = f"{theirs}.num_batches_tracked"  # files stripped for release may lack it
        self.converted[f"{ours}.num_batches_tracked"] = self.take(count).long() if count in self else torch.tensor(0)

    def leave_out(self, pattern: str, reason: str) -> None:
        """List the unused tensors that fit a glob as left out. None may fit."""
        self.left_out |= {name: reason for name in self.matching(pattern) if name not in self._used}

    def check_all_used(self) -> None:
        """Refuse a file with tensors that were neither used nor left out."""
        if unused := [name for name in self.tensors if name not in self._used and name not in self.left_out]:
            others = f" and {len(unused) - 1:,} more" if len(unused) > 1 else ""
            raise self.mismatch(f"the file holds {unused[0]}{others}, for which the config has no layer")

    def mismatch(self, cause: str) -> UserError:
        """The error for a config that describes another network than the weights'."""
        return UserError(
            f"The config does not match the weights in {self.path}: {cause}.\n"
            "Give the config that this checkpoint was trained with."
        )


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}.")
    try:
        with torch.serialization.safe_globals([(_Skipped, name) for name in SKIPPED_TYPES]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many kinds for a damaged file
        refused = re.search(r"GLOBAL (\S+\.(\w+))", str(error))
        if refused and f"\n{refused[2]}\n".encode() in path.read_bytes():  # or else the file ends within that name
            raise UserError(
                f"{path} holds a pickled {refused[1]}. Loading that could run code, so the file was not read.\n"
                "In the toolbox that wrote it, save a copy with only the weights."
            ) from error
        raise UserError(
            f"{path} cannot be read: it is cut short, damaged, or no PyTorch checkpoint. Download or copy it again."
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a {type(content).__name__}, not a checkpoint with named weights.")
    return content


def _holds_tensor(entry: Any) -> bool:
    if isinstance(entry, dict):
        entry = list(entry.values())
    return any(map(_holds_tensor, entry)) if isinstance(entry, list | tuple) else isinstance(entry, Tensor)
