"""What a training run is about to do, in a few lines."""

from lightning import Trainer

from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.sampling.chips import chip_side
from pcdet_lite.data.splits import origin_of_val
from pcdet_lite.engine.callbacks.progress import steps_per_epoch
from pcdet_lite.engine.run_dir import RunFolder
from pcdet_lite.engine.run_length import training_batches
from pcdet_lite.models.base import Model


def describe_plan(trainer: Trainer, datamodule: DataModule, model: Model, folder: RunFolder, max_time: object) -> str:
    parameters = sum(weight.numel() for weight in model.parameters())
    size, together = datamodule.settings.batch_size, trainer.world_size * trainer.accumulate_grad_batches
    rows = {
        "Examples": _examples(datamodule, model),
        "Batch size": f"{size}" + (f" at a time on each device, and {size * together} a step" if together > 1 else ""),
        "Length": _length(trainer, datamodule, model, max_time),
        "Validation": _validation(trainer, datamodule),
        "Devices": f"{trainer.world_size} ({trainer.strategy.root_device.type})",
        "Saving to": str(folder.path),
    }
    title = f"\nTraining {type(model).__name__} ({parameters:,} parameters) on {datamodule.stats.frames:,} frames."
    return "\n".join([title, *(f"  {name}: {text}" for name, text in rows.items())])


def _examples(datamodule: DataModule, model: Model) -> str:
    spec, radius = datamodule.spec, model.input_spec.sphere_radius
    if spec.chip_range is not None:
        return f"chips, which are squares {chip_side(spec):g} across cut from the scans (data.chips)"
    if radius is not None:
        return f"spheres of radius {radius * spec.length_scale:.3g} cut from the scans"
    return "whole scans, within data.point_range"


def _length(trainer: Trainer, datamodule: DataModule, model: Model, max_time: object) -> str:
    steps = steps_per_epoch(training_batches(trainer, datamodule, model.input_spec), trainer)
    limits = [f"{trainer.max_epochs} epoch(s) of {steps:,} steps"] if (trainer.max_epochs or 0) > 0 else []
    limits += [f"{trainer.max_steps:,} steps"] if trainer.max_steps > 0 else []
    limits += [f"the time {max_time}"] if max_time else []
    return " or ".join(limits) + (", whichever ends first" if len(limits) > 1 else "") or "until you stop it"


def _validation(trainer: Trainer, datamodule: DataModule) -> str:
    if not trainer.limit_val_batches:
        return "none"
    frames, every = datamodule.frames("val"), trainer.check_val_every_n_epoch
    origin = origin_of_val(datamodule.dataset, datamodule.settings.splits, frames)
    if set(frames) == set(datamodule.frames("train")):
        origin = "that are also trained on"
    if not every or getattr(trainer, "val_check_interval", None) != 1.0:
        when = "as trainer.val_check_interval says"
    else:
        when = "after each epoch" if every == 1 else f"every {every} epochs"
    if datamodule.monitor_frames:
        return f"{len(frames):,} frames {origin}: {datamodule.monitor_frames:,} of them {when}, and all at the end"
    return f"{len(frames):,} frames {origin}, {when} and at the end"
