"""Write the clouds of a recording as PCD files."""

import logging

from pcdet_lite.api.outputs import Outputs
from pcdet_lite.api.result_files import ResultFiles, origin_of
from pcdet_lite.api.results import ExtractResult
from pcdet_lite.api.scans import Selection, recorded_scans
from pcdet_lite.api.writers import ScanWriter
from pcdet_lite.config.instantiate import validate
from pcdet_lite.config.nested import Request
from pcdet_lite.io.recordings import SUFFIXES, find_recordings
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)


def run(request: Request) -> ExtractResult:
    selection = Selection.of(request.config)
    if not (recordings := find_recordings(selection.source, selection.results_inside)):
        raise UserError(f"{selection.source} is no recording ({', '.join(SUFFIXES)}), and holds none.")
    scans, output = recorded_scans(selection, recordings, own_names=True), selection.output
    results = ResultFiles(output, validate(bool, request.config["overwrite"], "overwrite"))
    with Outputs(scans, ScanWriter(output), results, origin_of(settings=selection.topic)) as outputs:
        for scan in outputs.remaining("Extracting"):
            with outputs.attempt():
                outputs.write(scan, scan.read(), None)
    log.info(f"Wrote {outputs.written:,} scan(s) to {output.absolute()}")
    outputs.refuse_failures("The other scans are written.")
    return ExtractResult(output.absolute(), outputs.files)
