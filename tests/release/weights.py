"""The weights' names in each model preset. `python -m tests.release.weights` adds new presets to weights.json."""

import hashlib
import json
from pathlib import Path

from pcdet_lite import build_model
from pcdet_lite.config.nested import CONF_DIR
from pcdet_lite.data import Demo, DetectionDataModule, SegmentationDataModule

RECORD = Path(__file__).with_name("weights.json")
PRESETS = sorted(path.stem for path in (CONF_DIR / "model").glob("*.yaml"))
# They have since gained a refiner, and CenterPoint an output, which a run that began before does without.
AS_RELEASED = {f"{name}_small": {"refiner_width": None} for name in ("3dssd", "kpconv_det")} | {
    f"{name}_small": {"refiner_width": None, "head": {"iou_power": None}}
    for name in ("centerpoint", "centerpoint_pillar")
}


def layout(preset):
    """A digest of each top-level module's tensors, by name and shape, in the order that the optimizer holds them."""
    segments = preset.startswith("kpconv") and "_det" not in preset
    data = (SegmentationDataModule if segments else DetectionDataModule)(Demo(2, 1), num_workers=0)
    modules = {}
    for name, tensor in build_model(preset, data, **AS_RELEASED.get(preset, {})).state_dict().items():
        modules.setdefault(name.partition(".")[0], []).append([name, list(tensor.shape)])
    return [[name, hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:12]] for name, rows in modules.items()]


def recorded():
    return json.loads(RECORD.read_text()) if RECORD.exists() else {}


if __name__ == "__main__":
    record = recorded()
    record |= {preset: layout(preset) for preset in PRESETS if preset not in record}
    lines = (f"{json.dumps(preset)}: {json.dumps(modules)}" for preset, modules in sorted(record.items()))
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
