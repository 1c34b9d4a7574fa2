"""Turn the checkpoints of other toolboxes into ours. Each toolbox has a module here, and a row in `IMPORTERS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pcdet_lite.checkpoints.importers import kpconv, mmdet3d, openpcdet
from pcdet_lite.checkpoints.importers.converted import Converted
from pcdet_lite.checkpoints.importers.weights import PeerWeights
from pcdet_lite.models.serialization import CHECKPOINT_KEY
from pcdet_lite.structures import UserError


class Importer(NamedTuple):
    networks: str  # the toolbox and what it converts of it, for messages
    recognises: Callable[[PeerWeights], bool]  # whether that toolbox wrote the file, whatever its network
    convert: Callable[..., Converted]  # called as `convert(weights, config, **options)`
    options: tuple[str, ...] = ()  # the keys of conf/convert.yaml that only this importer takes


IMPORTERS = (
    Importer("OpenPCDet's CenterPoint", openpcdet.recognises, openpcdet.convert),
    Importer("KPConv-PyTorch's KP-FCNN", kpconv.recognises, kpconv.convert, ("neighbor_limits", "classes")),
    Importer("mmdetection3d's 3DSSD", mmdet3d.recognises, mmdet3d.convert),
)


def import_checkpoint(ckpt: Path, config: Path | None, **options: object) -> Converted:
    """Convert a peer's checkpoint with the importer that recognises it. An option that is None is not set."""
    weights = PeerWeights(ckpt)
    if CHECKPOINT_KEY in weights.content:
        raise UserError(f"{ckpt} is a checkpoint of pcdet-lite already. Give it to predict, evaluate or init_from.")
    importer = next((importer for importer in IMPORTERS if importer.recognises(weights)), None)
    if importer is None:
        parts = ", ".join(list(dict.fromkeys(name.partition(".")[0] for name in weights.tensors))[:8])
        raise UserError(
            f"{ckpt} holds a network that does not convert. Its parts are named {parts}.\n"
            f"These convert: {'; '.join(importer.networks for importer in IMPORTERS)}."
        )
    if spare := [key for key, value in options.items() if value is not None and key not in importer.options]:
        raise UserError(f"{spare[0]} does not apply to {importer.networks}. Leave it out.")
    return importer.convert(weights, config, **{key: options.get(key) for key in importer.options})
