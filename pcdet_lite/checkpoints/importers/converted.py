"""What an importer returns, and how it becomes an ordinary checkpoint."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from pcdet_lite.checkpoints.importers.weights import PeerWeights
from pcdet_lite.config.instantiate import instantiate
from pcdet_lite.config.nested import Config
from pcdet_lite.io.files.atomic import atomic_write, check_output
from pcdet_lite.models.base import Model
from pcdet_lite.structures import DataSpec, UserError


@dataclass(frozen=True)
class Converted:
    """A peer's network in our terms.

    Args:
        name: The toolbox and the network, such as `OpenPCDet CenterPoint`.
        model_settings: The keys under `model`, with their `_target_` and with no `auto`.
        spec: The classes, range and features that the weights were trained on.
        weights: The peer's file, after the importer has copied or left out each tensor.
        notes: Sentences for the user, on what was assumed and on what we compute differently.
        details: What else was taken from the peer's config, as text by label, such as `voxel size`. It is printed.
    """

    name: str
    model_settings: Config
    spec: DataSpec
    weights: PeerWeights
    notes: tuple[str, ...] = ()
    details: dict[str, str] = field(default_factory=dict)

    def model(self) -> Model:
        """Our model with the peer's weights, in eval mode. A tensor that is spare or does not fit is a `UserError`."""
        weights = self.weights
        weights.check_all_used()
        model = instantiate(self.model_settings, "model", data=self.spec)
        for name, ours in model.state_dict().items():
            if name in weights.converted and weights.converted[name].shape != ours.shape:
                source = weights.sources.get(name, name)
                raise weights.mismatch(
                    f"{source} gives our {name} the shape {list(weights.converted[name].shape)}, "
                    f"and the config calls for {list(ours.shape)}"
                )
        model.load_state_dict(weights.converted)
        return model.eval()


def write_checkpoint(converted: Converted, path: Path, overwrite: bool = False) -> Model:
    """Write a checkpoint that `load`, `predict`, `evaluate` and `init_from` take. It holds no run to resume.

    Args:
        converted: An importer's result.
        path: The file to write. Missing folders are made.
        overwrite: Whether to replace a file that exists.

    Returns:
        The model that was written.
    """
    check_output(path, [converted.weights.path], overwrite)
    model = converted.model()
    content: dict[str, Any] = {"state_dict": model.state_dict(), "global_step": 0}
    model.on_save_checkpoint(content)
    try:
        with atomic_write(path) as temporary, temporary.open("wb") as file:
            torch.save(content, file)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another output.") from error
    return model
