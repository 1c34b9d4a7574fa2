"""KPConv-PyTorch's `parameters.txt`: a `key = value` line for each setting of a training."""

from dataclasses import dataclass, fields
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from pcdet_lite.config.instantiate import validate
from pcdet_lite.config.nested import Config
from pcdet_lite.io.files.text import read_text
from pcdet_lite.nn.layers.kpconv.conv import EXTENT, RADIUS
from pcdet_lite.nn.layers.kpconv.kernel import KERNEL_SIZE
from pcdet_lite.structures import UserError

# What our convolution cannot vary. All are the peer's defaults.
FIXED = {
    "in_points_dim": 3,
    "use_batch_norm": 1,
    "num_kernel_points": KERNEL_SIZE,
    "conv_radius": RADIUS,
    "KP_extent": EXTENT,
    "KP_influence": "linear",
    "aggregation_mode": "sum",
    "modulated": 0,
}


@dataclass(frozen=True)
class Parameters:
    """The settings that shape the network, under the peer's names."""

    path: Path
    dataset: str
    architecture: str
    in_features_dim: PositiveInt
    first_features_dim: PositiveInt
    first_subsampling_dl: PositiveFloat
    in_radius: PositiveFloat
    deform_radius: PositiveFloat

    @classmethod
    def read(cls, path: Path) -> "Parameters":
        """Read the file, and refuse a network that we do not have."""
        pairs = (line.partition("=") for line in read_text(path).splitlines())
        values = {key.strip(): value.strip() for key, _, value in pairs}
        keys = [field.name for field in fields(cls)[1:]]
        if missing := [key for key in (*keys, *FIXED) if key not in values]:
            raise UserError(f"{path} has no line `{missing[0]} = ...`. Give the parameters.txt of the peer's run.")
        for key, ours in FIXED.items():
            if validate(str if isinstance(ours, str) else float, values[key], f"{path}: {key}") != ours:
                raise UserError(f"{path} has {key} = {values[key]}, but only {key} = {ours} converts.")
        return validate(cls, {"path": path} | {key: values[key] for key in keys}, str(path))

    def stages(self) -> list[Config]:
        """Our `model.stages` for the architecture."""
        names = self.architecture.split()
        levels: list[list[str]] = [[]]
        for name in names[1:]:
            if name.startswith("resnetb"):
                levels[-1].append(name)
                levels += [[]] * name.endswith("_strided")

        stages, rebuilt = [], ["simple"]
        for level, blocks in enumerate(levels):
            kind = "resnetb_deformable" if any("deformable" in name for name in blocks) else "resnetb"
            strided = level < len(levels) - 1
            count = max(len(blocks) - strided, 1)
            rebuilt += [kind] * count + [f"{kind}_strided"] * strided
            stage: Config = {"width": self.first_features_dim * 2**level, "blocks": count, "zero_padded_pool": True}
            stages.append(stage | ({} if kind == "resnetb" else {"deform_radius": self.deform_radius}))
        if names != rebuilt + ["nearest_upsample", "unary"] * (len(levels) - 1):
            raise UserError(
                f"{self.path} has an architecture that does not convert: {self.architecture}.\n"
                "It must be a segmenter: simple, then levels of resnetb blocks that are all rigid or all deformable, "
                "then nearest_upsample and unary for each strided block."
            )
        return stages


def find_parameters(checkpoint: Path) -> Path:
    """The `parameters.txt` beside a checkpoint or, as the peer keeps it, one folder up."""
    for folder in checkpoint.absolute().parents[:2]:
        if (path := folder / "parameters.txt").is_file():
            return path
    raise UserError(f"{checkpoint} is KPConv-PyTorch's, and holds no settings. Add config=LOG/parameters.txt.")
