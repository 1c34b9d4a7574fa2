"""Run a checkpoint on point files, and write one result for each."""

import logging
from collections import Counter
from pathlib import Path

import torch
from pydantic import NonNegativeFloat
from tqdm import tqdm

from pcdet_lite import io
from pcdet_lite.io.boxes import BOX_FORMATS
from pcdet_lite.runs.build import checked, refuse_unknown
from pcdet_lite.runs.checkpoint import read_checkpoint
from pcdet_lite.runs.command import Request
from pcdet_lite.runs.config import get_key
from pcdet_lite.structures import Scene, UserError

log = logging.getLogger(__name__)


def predict(request: Request) -> None:
    config = request.config
    refuse_unknown(config["data"], ["columns"], "data")
    threshold = checked(NonNegativeFloat | None, config["score_threshold"], "score_threshold")
    if config["format"] not in BOX_FORMATS:
        raise UserError(f"format cannot be {config['format']!r}. Choose one of {', '.join(BOX_FORMATS)}.")
    box_format = BOX_FORMATS[config["format"]]
    checkpoint = read_checkpoint(config["ckpt"], config["plugins"])
    columns = config["data"]["columns"] or get_key(checkpoint.config, "data.columns")
    source, output = Path(config["input"]).expanduser(), Path(config["output"]).expanduser()
    targets = plan_outputs(source, output, box_format.suffix, checked(bool, config["overwrite"], "overwrite"))

    model = checkpoint.model().to(_device(config["device"]))
    counts: Counter[str] = Counter()
    for path, target in tqdm(targets.items(), desc="Predicting", unit="file", delay=1, leave=False):
        cloud = io.read_points(path, columns=columns)
        found = model.predict(Scene(str(path), cloud.xyz, cloud.features), threshold)
        try:
            box_format.write(target, found)
        except OSError as error:
            raise UserError(f"Cannot write {target}: {error.strerror}. Choose another output.") from error
        counts.update(found.names)
    summary = ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "nothing"
    log.info(f"Found {summary} in {len(targets):,} file(s). Results: {output.absolute()}")


def plan_outputs(source: Path, output: Path, suffix: str, overwrite: bool) -> dict[Path, Path]:
    """Each point file's result file. Every clash is found before anything is written."""
    files = _point_files(source, output)
    base = source if source.is_dir() else source.parent
    targets = {path: output / path.relative_to(base).with_suffix(suffix) for path in files}
    inputs, writers = {path.resolve() for path in files}, dict[Path, Path]()
    for path, target in targets.items():
        if writers.setdefault(target, path) != path:
            raise UserError(f"{writers[target]} and {path} would both be written to {target}. Rename or move one.")
        if target.resolve() in inputs:
            raise UserError(f"{target} is an input, and its result would replace it. Choose another output.")
        if target.exists() and not overwrite:
            raise UserError(f"{target} exists. Choose another output, or replace it with overwrite=true.")
    return targets


def _point_files(source: Path, output: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise UserError(f"input is {source}, which does not exist.")
    results_inside = source.resolve() in output.resolve().parents
    files = [
        path
        for path in sorted(source.rglob("*"))
        if path.suffix.lower() in io.POINT_SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
        and not (results_inside and path.resolve().is_relative_to(output.resolve()))
    ]
    if not files:
        raise UserError(f"{source} holds no point file ({', '.join(io.POINT_SUFFIXES)}).")
    scans = [path for path in files if path.suffix.lower() != ".txt"] or files
    if len(scans) < len(files):
        log.info(f"Passing over {len(files) - len(scans)} .txt file(s): beside other scans, they are labels or notes.")
    return scans


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise UserError(f"device cannot be {name!r} here: {str(error).splitlines()[0]}") from error
