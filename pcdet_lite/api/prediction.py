"""Run a checkpoint on point files, and write one result for each."""

import logging
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from pydantic import NonNegativeFloat
from tqdm import tqdm

from pcdet_lite import io
from pcdet_lite.api.result_files import ResultFiles, origin_of
from pcdet_lite.api.results import PredictResult
from pcdet_lite.checkpoints.load import read_checkpoint
from pcdet_lite.config.instantiate import refuse_unknown, validate
from pcdet_lite.config.nested import Config, Request
from pcdet_lite.engine.errors import explain_resource_errors
from pcdet_lite.io.labels import BOX_FORMATS
from pcdet_lite.io.labels.convention import OUR_CONVENTION, BoxConvention
from pcdet_lite.io.labels.point_labels import write_point_labels
from pcdet_lite.io.layout import sort_files
from pcdet_lite.io.points import read_as_trained
from pcdet_lite.models import Detector, Segmenter
from pcdet_lite.models.base import Model
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures import Scene, UserError
from pcdet_lite.structures.geometry import in_range

log = logging.getLogger(__name__)

MOST_LISTED = 20  # bad scans in a message

Writer = Callable[[Path, Scene], Counter[str]]  # predicts on a scene, writes the file, and counts what is in it


@explain_resource_errors("Cut the scan into smaller files or, on a GPU, set device=cpu.")
def run(request: Request) -> PredictResult:
    config = request.config
    refuse_unknown(config["data"], ["columns"], "data")
    checkpoint = read_checkpoint(config["ckpt"], config["plugins"])
    model = checkpoint.model(config["tile"]).to(_device(config["device"]))
    suffix, predict_into = _box_writer(model, config) if isinstance(model, Detector) else _label_writer(model, config)
    if suffix == ".txt":
        _warn_of_convention(checkpoint.config.get("data", {}))
    columns = config["data"]["columns"]
    source, output = Path(config["input"]).expanduser(), Path(config["output"]).expanduser()
    results = ResultFiles(output, validate(bool, config["overwrite"], "overwrite"))
    scans = plan_outputs(source, output, suffix)
    settings = {
        key: value for key, value in config.items() if key not in ("ckpt", "input", "output", "device", "overwrite")
    }
    origins = {target: origin_of(checkpoint.path, path, settings=settings) for target, path in scans.items()}
    if kept := len(scans) - len(pending := results.pending(origins)):
        log.info(f"Keeping the {kept:,} result(s) that an earlier run finished.")

    counts, points, outside, failures = Counter[str](), 0, 0, []
    for target in tqdm(pending, desc="Predicting", unit="file", delay=1, leave=False):
        path = scans[target]
        try:
            cloud = io.read_points(path, columns=columns) if columns else read_as_trained(path, model.columns)
            scene = Scene(str(path), cloud.xyz, cloud.features)
            counts += predict_into(target, scene)
        except UserError as error:
            failures.append(error)
            continue
        except OSError as error:
            raise UserError(f"Cannot write {target}: {error.strerror}. Choose another output.") from error
        results.record(target, origins[target])
        if isinstance(model, Detector) and not model.tile:
            seen = in_range(recentre(Scene("", scene.xyz), model.data.recentre).xyz, model.data.view)
            points, outside = points + len(seen), outside + int((~seen).sum())
    if outside:
        log.info(
            f"{outside / points:.1%} of the points lay outside the model's range {list(model.data.view)}. "
            "tile=true covers all x and y."
        )
    if written := len(pending) - len(failures):
        summary = ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "nothing"
        log.info(f"Found {summary} in {written:,} file(s). Results: {output.absolute()}")
    _refuse_failures(failures, len(scans))
    return PredictResult(output.absolute(), [target.absolute() for target in scans], dict(counts))


def _refuse_failures(failures: list[UserError], scans: int) -> None:
    if failures and scans == 1:
        raise failures[0]
    if failures:
        listed = [str(error) for error in failures[:MOST_LISTED]]
        more = [f"... and {len(failures) - len(listed):,} more."] if len(failures) > len(listed) else []
        advice = "Mend or remove them, and run the same command again: it keeps the finished results."
        raise UserError("\n".join([f"{len(failures):,} of {scans:,} scans gave no result:", *listed, *more, advice]))


def _box_writer(model: Detector, config: Config) -> tuple[str, Writer]:
    threshold = validate(NonNegativeFloat | None, config["score_threshold"], "score_threshold")
    if (name := config["format"] or "txt") not in BOX_FORMATS:
        raise UserError(f"format cannot be {name!r}. Choose one of {', '.join(BOX_FORMATS)}.")

    def write(target: Path, scene: Scene) -> Counter[str]:
        found = model.predict(scene, threshold)
        BOX_FORMATS[name].write(target, found)
        return Counter(found.names)

    return BOX_FORMATS[name].suffix, write


def _warn_of_convention(data: Config) -> None:
    trained = BoxConvention(**{key: data[key] for key in vars(OUR_CONVENTION) if key in data})
    if keys := trained.departures():
        log.warning(
            f"The model's labels were read with {' '.join(keys)}, but its results do not follow that, and would be "
            "misread among those labels. To add them there, use format=labelcloud or format=sustechpoints."
        )


def _label_writer(model: Model, config: Config) -> tuple[str, Writer]:
    assert isinstance(model, Segmenter)
    if config["format"] not in (None, "label") or config["score_threshold"] is not None:
        raise UserError("This model labels points, and writes STEM.label. Leave out format and score_threshold.")

    def write(target: Path, scene: Scene) -> Counter[str]:
        found = model.predict(scene)
        write_point_labels(target, found.ids)
        names = {label: f"points of {name}" for label, name in enumerate(found.classes)}
        labels, counts = np.unique(found.labels, return_counts=True)
        return Counter({names.get(label, "unusable points"): int(n) for label, n in zip(labels, counts, strict=True)})

    return ".label", write


def plan_outputs(source: Path, output: Path, suffix: str) -> dict[Path, Path]:
    """Each result file, and its scan. Every clash is found before anything is written."""
    files = _point_files(source, output)
    base = source if source.is_dir() else source.parent
    inputs, scans = {path.resolve() for path in files}, dict[Path, Path]()
    for path in files:
        target = output / path.relative_to(base).with_suffix(suffix)
        if scans.setdefault(target, path) != path:
            raise UserError(f"{scans[target]} and {path} would both be written to {target}. Rename or move one.")
        if target.resolve() in inputs:
            raise UserError(f"{target} is an input, and its result would replace it. Choose another output.")
    return scans


def _point_files(source: Path, output: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise UserError(f"input is {source}, which does not exist.")
    results_inside = source.resolve() in output.resolve().parents
    scans, labels = sort_files(source, without=output if results_inside else None)
    if not scans:
        raise UserError(f"{source} holds no point file ({', '.join(io.POINT_SUFFIXES)}).")
    if labels:
        log.info(f"Passing over {len(labels):,} file(s) that are labels or notes, such as {labels[0]}.")
    return scans


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise UserError(f"device cannot be {name!r} here: {str(error).splitlines()[0]}") from error
