"""nuScenes' JSON tables, row by row, with only the fields that we use."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from tqdm import tqdm

from pcdet_lite.io.files.binary import open_file
from pcdet_lite.structures import UserError

Positive = Annotated[float, msgspec.Meta(gt=0)]


class Row(msgspec.Struct, gc=False):
    token: str


class Named(Row):
    name: str


class Posed(Row):
    translation: tuple[float, float, float]
    rotation: tuple[float, float, float, float]

    def __post_init__(self) -> None:
        if not any(self.rotation):
            raise ValueError("its rotation is no quaternion")


class Sensor(Row):
    channel: str


class CalibratedSensor(Posed):
    sensor_token: str


class Sample(Row):
    scene_token: str
    timestamp: float  # microseconds


class SampleData(Row):
    sample_token: str
    ego_pose_token: str
    calibrated_sensor_token: str
    timestamp: float
    is_key_frame: bool
    filename: str
    prev: str


class Instance(Row):
    category_token: str


class Annotation(Posed):
    sample_token: str
    instance_token: str
    attribute_tokens: list[str]
    size: tuple[Positive, Positive, Positive]  # w l h
    prev: str
    next: str
    num_lidar_pts: int
    num_radar_pts: int


TABLES = (
    "attribute", "calibrated_sensor", "category", "ego_pose", "instance", "sample", "sample_annotation", "sample_data",
    "scene", "sensor",
)  # fmt: skip

R = TypeVar("R", bound=Row)
V = TypeVar("V")


class Links(dict[str, V]):
    """Values by the tokens of one table. To look up a token that it lacks is an error in the tables."""

    def __init__(self, folder: Path, table: str, items: Iterable[tuple[str, V]]) -> None:
        super().__init__(items)
        self.path = folder / f"{table}.json"

    def __missing__(self, token: str) -> V:
        raise UserError(f"{self.path} lacks the token {token!r}, which another table names. Unpack the tables again.")


def table_files(folder: Path) -> Sequence[Path]:
    return [folder / f"{table}.json" for table in TABLES]


def read_table(folder: Path, table: str, layout: type[R]) -> Iterator[R]:
    """The largest table has 2.6 million rows, so each is decoded only when its turn comes."""
    path, decoder, place = folder / f"{table}.json", msgspec.json.Decoder(layout), 0
    try:
        with open_file(path) as file:
            rows = msgspec.json.decode(file.read(), type=list[msgspec.Raw])
        for place, row in enumerate(tqdm(rows, f"Indexing {path.name}", delay=1, leave=False, disable=None), 1):  # noqa: B007
            yield decoder.decode(row)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(
            f"{path}{f', record {place}' if place else ''}: {error}. Correct it, or unpack it again."
        ) from None
