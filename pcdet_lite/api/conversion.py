"""Turn another toolbox's checkpoint into ours, and print what was taken from it."""

import logging
from pathlib import Path

from pcdet_lite.api.results import ConvertResult
from pcdet_lite.checkpoints.importers import import_checkpoint
from pcdet_lite.checkpoints.importers.converted import Converted, write_checkpoint
from pcdet_lite.config.instantiate import validate
from pcdet_lite.config.nested import Request
from pcdet_lite.io.files.atomic import check_output

log = logging.getLogger(__name__)

SHARED_KEYS = ("ckpt", "config", "output", "overwrite", "plugins")  # the others belong to one importer


def run(request: Request) -> ConvertResult:
    settings = request.config
    ckpt, output = (validate(Path, settings[key], key).expanduser() for key in ("ckpt", "output"))
    config = None if settings["config"] is None else validate(Path, settings["config"], "config").expanduser()
    overwrite = validate(bool, settings["overwrite"], "overwrite")
    check_output(output, [config, ckpt], overwrite)
    converted = import_checkpoint(ckpt, config, **{k: v for k, v in settings.items() if k not in SHARED_KEYS})
    write_checkpoint(converted, output, overwrite)
    log.info(f"{_summary(converted)}\nWrote {output.absolute()}")
    return ConvertResult(output.absolute(), converted.name, converted.spec, converted.weights.left_out, converted.notes)


def _summary(converted: Converted) -> str:
    spec, weights = converted.spec, converted.weights
    rows = {
        "classes": ", ".join(spec.classes),
        "range": str(list(spec.point_range)),
        "features": ", ".join(("x", "y", "z", *spec.features)),
        **converted.details,
        "tensors": f"{len(weights.tensors.keys() - weights.left_out.keys()):,} converted",
    }
    reasons: dict[str, list[str]] = {}
    for name, reason in weights.left_out.items():
        reasons.setdefault(reason, []).append(name)
    width = max(map(len, rows)) + 2
    lines = [converted.name, *(f"  {label:<{width}}{text}" for label, text in rows.items())]
    lines += [f"Left out {', '.join(names)}: {reason}." for reason, names in reasons.items()]
    return "\n".join([*lines, *converted.notes])
