"""A released preset composes to what it did, so a run that names it again still resumes."""

import pytest

from pcdet_lite.config.revisions import REVISED_KEYS
from tests.release.presets import command_lines, composed, recorded

# Values that were wrong when released: {command line: {key: its value today}}.
CORRECTED = {
    "train experiment=centerpoint_kitti": {"data.augment.object_translation": [0.25] * 3},
    "train experiment=centerpoint_pillar_kitti": {"data.augment.object_translation": [0.25] * 3},
    "train experiment=centerpoint_nuscenes_fine": {"trainer.sync_batchnorm": True},
    "train experiment=kpconv_semantickitti": {"data.ground_height": -1.73},
}

# The small presets validated only twice. The first is also the default model.
VALIDATE_EVERY = {
    "3dssd": 1,
    "centerpoint": 1,
    "centerpoint_pillar": 2,
    "kpconv": 2,
    "kpconv_deform": 2,
    "kpconv_det": 1,
}
INTERVAL = "trainer.check_val_every_n_epoch"
for line in recorded():
    if line.startswith("train") and "experiment=" not in line and "debug=overfit" not in line:
        model = line.partition("model=")[2] or "3dssd_small"
        if model.endswith("_small"):
            CORRECTED.setdefault(line, {})[INTERVAL] = VALIDATE_EVERY[model.removesuffix("_small")]

# The small detectors' recipes improved. A run that began before keeps its own values of these keys.
CENTER, VOTE = {"model.head.iou_loss": 2.0, "model.head.iou_power": 1.0}, {"model.iou_loss": 2.0}
IMPROVED = {
    "3dssd_small": VOTE | {"model.sensor_dropout": 0.25, "trainer.max_epochs": 14},
    "centerpoint_small": CENTER | {"trainer.max_epochs": 18, INTERVAL: 2},
    "centerpoint_pillar_small": CENTER | {"trainer.max_epochs": 36, INTERVAL: 4},
    "kpconv_det_small": VOTE | {"trainer.max_epochs": 21, INTERVAL: 2},
}
# Then they gained a refiner and became shorter, and the deformable preset got the rigid one's length.
REFINER, EPOCHS = {"model.refiner_width": 64}, "trainer.max_epochs"
REFINED = {
    "3dssd_small": REFINER | {EPOCHS: 8},
    "centerpoint_small": REFINER | {EPOCHS: 11, INTERVAL: 1},
    "centerpoint_pillar_small": REFINER | {EPOCHS: 15, INTERVAL: 1},
    "kpconv_det_small": REFINER | {EPOCHS: 11, INTERVAL: 1},
    "kpconv_deform_small": {"model.detach_offsets": True, EPOCHS: 20},
}
for line in recorded():
    if line.startswith("train") and "experiment=" not in line:
        model = line.partition("model=")[2] or "3dssd_small"
        improved = IMPROVED.get(model, {}) | REFINED.get(model, {})
        own_length = "debug=" in line and "profile" not in line
        CORRECTED.setdefault(line, {}).update(
            {k: v for k, v in improved.items() if not (own_length and "trainer" in k)}
        )


def test_each_improved_key_is_one_that_an_earlier_run_keeps():
    assert {key for keys in (*IMPROVED.values(), *REFINED.values()) for key in keys} <= set(REVISED_KEYS)


@pytest.mark.parametrize("line", recorded())
def test_a_released_preset_keeps_its_values_and_a_new_model_key_is_null(line):
    promised, today = recorded()[line] | CORRECTED.get(line, {}), composed(line)
    assert {key: today.get(key, "gone") for key in promised} == promised
    assert [key for key, value in today.items() if key.startswith("model.") and value != promised.get(key)] == []


def test_every_preset_is_on_record():
    assert set(command_lines()) <= set(recorded()), "Run python -m tests.release.presets."
