"""Write a detector as ONNX, after comparing the graph with the checkpoint."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import FiniteFloat, NonNegativeFloat, PositiveFloat

from pcdet_lite.api.results import ExportResult
from pcdet_lite.api.scans import read_scan
from pcdet_lite.checkpoints.load import read_checkpoint
from pcdet_lite.config.instantiate import refuse_unknown, validate
from pcdet_lite.config.nested import Config, Request
from pcdet_lite.io.files.atomic import atomic_write, check_output
from pcdet_lite.models import Detector
from pcdet_lite.processing.crop import crop
from pcdet_lite.processing.features import select_features
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures import UserError
from pcdet_lite.structures.errors import require_extra

log = logging.getLogger(__name__)


def run(request: Request) -> ExportResult:
    require_extra("export", "Exporting", "onnx", "onnxscript", "onnxruntime")
    from pcdet_lite.deploy import autoware, graph, verify

    config = request.config
    for_autoware = validate(Literal["onnx", "autoware"], config["format"], "format") == "autoware"
    if not for_autoware and (spare := {"z_offset", "max_intensity"} & set(request.overridden_keys)):
        raise UserError(f"{spare.pop()} applies only to format=autoware. Leave it out.")
    ckpt, output = (validate(Path, config[key], key).expanduser().absolute() for key in ("ckpt", "output"))
    scan = None if config["input"] is None else validate(Path, config["input"], "input").expanduser()
    targets = [output / name for name in autoware.FILES] if for_autoware else [output]
    for target in targets:
        check_output(target, [ckpt, scan], validate(bool, config["overwrite"], "overwrite"))

    model = _detector(config)
    threshold = validate(NonNegativeFloat | Literal["best"] | None, config["score_threshold"], "score_threshold")
    data, thresholds = model.untiled, model.class_thresholds(threshold)
    points = verify.generated_scan(data) if scan is None else _points(model, scan, config["data"]["columns"])
    if for_autoware:
        z_offset = validate(FiniteFloat, config["z_offset"], "z_offset")
        max_intensity = validate(PositiveFloat | None, config["max_intensity"], "max_intensity")
        files, comparison = autoware.autoware_files(model, points, thresholds, z_offset, max_intensity)
        contents = [files[target.name] for target in targets]
    else:
        traced = graph.detector_graph(model)
        comparison = verify.verify_graph(model, traced, points, thresholds)
        contents = [graph.finished(traced, data, thresholds).SerializeToString()]
    _write(targets, contents)

    if data.chip_range is not None:
        log.warning("This model was trained on chips, so the graph covers one. Cut a larger scene into such squares.")
    log.info(
        f"Points: {', '.join(('x', 'y', 'z', *data.features))}. Classes: {', '.join(data.classes)}.\n"
        f"Range: {list(data.view)}{', around the middle of each cloud' if data.recentre else ''}.\n"
        f"{comparison}\nWrote {output}"
    )
    return ExportResult(targets, comparison.box_difference, comparison.score_difference)


def _detector(config: Config) -> Detector:
    refuse_unknown(config["data"], ["point_range", "columns"], "data")
    checkpoint = read_checkpoint(config["ckpt"], config["plugins"])
    if config["data"]["point_range"] is not None:
        checkpoint = checkpoint.with_range(config["data"]["point_range"])
    if not isinstance(model := checkpoint.model(tile=False), Detector):
        raise UserError(
            f"{checkpoint.path} holds a segmenter, which cannot be exported: it covers a cloud with spheres, each "
            "placed where the others leave a gap, and no traced graph can hold that loop."
        )
    return model


def _points(model: Detector, path: Path, columns: list[str] | None) -> np.ndarray:
    scene = select_features(model.scene_of(read_scan(path, columns, model.columns), cropped=True), model.data)
    if not len(crop(recentre(scene, model.data.recentre), model.untiled.view)):
        raise UserError(f"{path} has no point in the range {list(model.untiled.view)}. Compare on another input.")
    return np.column_stack([scene.xyz, *scene.features.values()]).astype(np.float32)


def _write(targets: list[Path], contents: list[bytes]) -> None:
    """All the files, or none."""
    try:
        with ExitStack() as stack:
            for target, content in zip(targets, contents, strict=True):
                stack.enter_context(atomic_write(target)).write_bytes(content)
    except OSError as error:
        raise UserError(f"Cannot write to {targets[0].parent}: {error.strerror}. Choose another output.") from error
