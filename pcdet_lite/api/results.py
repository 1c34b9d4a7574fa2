"""What the jobs return to a Python caller."""

from dataclasses import dataclass, field
from pathlib import Path

from pcdet_lite.structures import DataSpec, Finding


@dataclass(frozen=True)
class TrainResult:
    """A finished training.

    Attributes:
        run_dir: The run folder.
        best_checkpoint: The weights with the best `monitor` score.
        last_checkpoint: The weights after the last step.
        scores: Those of the last validation, as in `metrics.json`: in percent, and errors in their units.
    """

    run_dir: Path
    best_checkpoint: Path
    last_checkpoint: Path
    scores: dict[str, float]


@dataclass(frozen=True)
class EvaluateResult:
    """A scored split.

    Attributes:
        run_dir: The folder with `metrics.json`, the pictures and any submission files.
        scores: As in `metrics.json`: in percent, and errors in their units. Empty if the split has no labels.
    """

    run_dir: Path
    scores: dict[str, float]


@dataclass(frozen=True)
class PredictResult:
    """The results that `predict` wrote.

    Attributes:
        output: The folder that holds them.
        files: The result files, in the order of the scans.
        counts: The boxes, or the labelled points, of each class in the files that this call wrote.
    """

    output: Path
    files: list[Path]
    counts: dict[str, int]


@dataclass(frozen=True)
class ExtractResult:
    """The scans that `extract` wrote.

    Attributes:
        output: The folder that holds them.
        files: The PCD files, in the order of recording.
    """

    output: Path
    files: list[Path]


@dataclass(frozen=True)
class CheckResult:
    """A check that found nothing that would stop a training.

    Attributes:
        run_dir: The folder with the pictures. None if only the installation was checked.
        findings: What looks wrong in the data, the most serious first.
    """

    run_dir: Path | None = None
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class ConvertResult:
    """A checkpoint that was made from another toolbox's.

    Attributes:
        checkpoint: The file that was written.
        network: The toolbox and the network, such as `OpenPCDet CenterPoint`.
        data: The classes, range and features that the weights were trained on.
        left_out: The reason for each tensor, or other entry of the peer's file, that was not carried over.
        notes: What was assumed, and what the model computes differently from the peer's.
    """

    checkpoint: Path
    network: str
    data: DataSpec
    left_out: dict[str, str]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ExportResult:
    """An exported model, which agreed with its checkpoint.

    Attributes:
        files: The ONNX file, or the four files for Autoware.
        box_difference: The largest that the comparison found, in the data's unit and in radians.
        score_difference: Likewise, of the scores from 0 to 1.
    """

    files: list[Path]
    box_difference: float
    score_difference: float
