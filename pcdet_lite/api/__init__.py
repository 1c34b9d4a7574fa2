"""One function for each command. It takes the command's keys, prints what the command prints, and returns the result.

Top-level keys and config groups are keyword arguments, and dotted keys go in `overrides`. A mistake in the files or the
settings raises `pcdet_lite.UserError`.

    run = api.train("centerpoint_pillar_small", "folder", overrides={"data.root": "scans"}, run_dir="runs/first")
    api.predict(run.best_checkpoint, "new_scans", "found", score_threshold=0.3)
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pcdet_lite.api.jobs import call
from pcdet_lite.api.results import (
    CheckResult,
    ConvertResult,
    EvaluateResult,
    ExportResult,
    ExtractResult,
    PredictResult,
    TrainResult,
)

__all__ = [
    "CheckResult",
    "ConvertResult",
    "EvaluateResult",
    "ExportResult",
    "ExtractResult",
    "PredictResult",
    "TrainResult",
    "check",
    "convert",
    "evaluate",
    "export",
    "extract",
    "predict",
    "train",
]

PathLike = str | Path
Overrides = Mapping[str, Any] | None


def check(
    data: str | None = None, *, overrides: Overrides = None, config_dir: PathLike | None = None, **keys: Any
) -> CheckResult:
    """Audit a dataset before training on it or, with no `data`, test the installation.

    Args:
        data: A dataset preset, such as `folder`. Its folder goes in `overrides["data.root"]`.
        overrides: Any further keys, dotted as on the command line.
        config_dir: A folder of your own presets.
        **keys: Others of `conf/check.yaml`, such as `model` and `run_dir`.

    Returns:
        The findings, and the folder with the pictures. What would stop a training raises `UserError` instead.
    """
    return call("check", {"data": data, **keys}, overrides, config_dir)


def train(
    model: str | None = None,
    data: str | None = None,
    *,
    overrides: Overrides = None,
    config_dir: PathLike | None = None,
    **keys: Any,
) -> TrainResult:
    """Train a model, and score it on the validation split.

    Args:
        model: A model preset, such as `centerpoint_pillar_small`.
        data: A dataset preset. Its folder goes in `overrides["data.root"]`. The default is the generated demo.
        overrides: Any further keys, dotted as on the command line.
        config_dir: A folder of your own presets.
        **keys: Others of `conf/train.yaml`, such as `experiment`, `run_dir`, `seed`, `resume` and `logger`.

    Returns:
        The run folder, its checkpoints and the final scores.
    """
    return call("train", {"model": model, "data": data, **keys}, overrides, config_dir)


def evaluate(
    ckpt: PathLike | None = None, *, overrides: Overrides = None, config_dir: PathLike | None = None, **keys: Any
) -> EvaluateResult:
    """Score a checkpoint on a split, and write the benchmark's submission files.

    Args:
        ckpt: The checkpoint. The data is that of its run, unless you name other data.
        overrides: Any further keys, dotted as on the command line.
        config_dir: A folder of your own presets.
        **keys: Others of `conf/evaluate.yaml`, such as `split`, `data`, `results` and `run_dir`.

    Returns:
        The scores, and the folder that holds them.
    """
    return call("evaluate", {"ckpt": ckpt, **keys}, overrides, config_dir)


def predict(
    ckpt: PathLike, input: PathLike, output: PathLike, *, overrides: Overrides = None, **keys: Any
) -> PredictResult:
    """Run a checkpoint on scans, and write a result file for each. `pcdet_lite.load` predicts on arrays instead.

    Args:
        ckpt: The checkpoint.
        input: A point file, a recording, or a folder of either.
        output: The folder for the results. It mirrors the input's subfolders.
        overrides: Any further keys, dotted as on the command line.
        **keys: Others of `conf/predict.yaml`, such as `score_threshold`, `format`, `track` and `overwrite`.

    Returns:
        The result files, and how many objects of each class they hold.
    """
    return call("predict", {"ckpt": ckpt, "input": input, "output": output, **keys}, overrides, None)


def extract(input: PathLike, output: PathLike, **keys: Any) -> ExtractResult:
    """Write the clouds of a recording as PCD files, named by their stamps. It needs the `recordings` extra.

    Args:
        input: A ROS 1 bag, a ROS 2 folder, an MCAP file, or a folder of them.
        output: The folder for the scans.
        **keys: Others of `conf/extract.yaml`, such as `topic` and `every`.

    Returns:
        The files.
    """
    return call("extract", {"input": input, "output": output, **keys}, None, None)


def convert(
    ckpt: PathLike, config: PathLike | None = None, output: PathLike | None = None, **keys: Any
) -> ConvertResult:
    """Turn another toolbox's checkpoint into one that `load`, `predict`, `evaluate` and `init_from` take.

    Args:
        ckpt: The other toolbox's checkpoint. It is read as data, and runs no code.
        config: The config that it was trained with, unless the checkpoint holds it.
        output: The checkpoint to write. It is required.
        **keys: Others of `conf/convert.yaml`, such as `overwrite`.

    Returns:
        The new checkpoint, what it was trained on, and what was left out.
    """
    return call("convert", {"ckpt": ckpt, "config": config, "output": output, **keys}, None, None)


def export(ckpt: PathLike, output: PathLike, *, overrides: Overrides = None, **keys: Any) -> ExportResult:
    """Write a detector as one ONNX graph from points to boxes, or as Autoware's files. It needs the `export` extra.

    Args:
        ckpt: The checkpoint.
        output: The file to write, or with `format="autoware"` the folder.
        overrides: Any further keys, such as `data.point_range`.
        **keys: Others of `conf/export.yaml`, such as `format`, `input`, `score_threshold` and `overwrite`.

    Returns:
        The files, and how far their results lie from the checkpoint's. If they disagree, nothing is written.
    """
    return call("export", {"ckpt": ckpt, "output": output, **keys}, overrides, None)
