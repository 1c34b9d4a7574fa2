"""A cut or corrupted file gives a result or a UserError that names it, and nothing else."""

import numpy as np
import pytest

from pcdet_lite.io import read_points
from pcdet_lite.io.labels import read_boxes, read_label_file
from pcdet_lite.io.labels.point_labels import read_point_labels
from pcdet_lite.structures import UserError
from tests.io.label_files import datumaro, labelcloud, save, sustechpoints
from tests.io.point_files import WRITERS, street_scan, write_scan

TRIALS = 100
INTRUDERS = (b"", b"0", b"-", b"\n", b" ", b",", b'"', b"nan", b"e999", b"99999999999", b"\0", b"\xff\xff\xff\x7f")


def results_of_damaged_copies(path, read):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for _ in range(TRIALS):
        data = bytearray(whole)
        for _ in range(rng.integers(1, 3)):
            start = int(len(data) * rng.random() ** 2)  # headers matter most
            new = INTRUDERS[rng.integers(len(INTRUDERS))] if rng.random() < 0.7 else rng.bytes(1)
            data[start : start + rng.choice([1, len(new), len(data)], p=[0.3, 0.55, 0.15])] = new
        path.write_bytes(data)
        try:
            yield read(path)
        except UserError as error:
            assert path.name in str(error)


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_point_files_give_whole_clouds_or_clear_errors(tmp_path, name):
    for cloud in results_of_damaged_copies(write_scan(tmp_path, name, street_scan(20)), read_points):
        assert cloud.xyz.shape == (len(cloud), 3) and cloud.xyz.dtype in (np.float32, np.float64)
        assert all(column.shape == (len(cloud),) for column in cloud.features.values())


@pytest.mark.parametrize(
    ("name", "content", "read"),
    [
        ("a.txt", "x y z l w h yaw class\n1 2 3 4 2 1.5 0.5 road sign\n1 2 3 4 2 1.5 0.5 car 0.9\n", read_boxes),
        ("a.json", labelcloud(), read_boxes),
        ("a.json", {"objects": [{"name": "a", "vertices": np.arange(24).reshape(8, 3).tolist()}]}, read_boxes),
        ("a.json", sustechpoints(), read_boxes),
        ("a.json", datumaro(), lambda path: next(iter(read_label_file(path).frames.values()))),
    ],
    ids=["text", "centroid", "vertices", "sustechpoints", "datumaro"],
)
def test_damaged_label_files_give_valid_boxes_or_clear_errors(tmp_path, name, content, read):
    for boxes in results_of_damaged_copies(save(tmp_path / name, content), read):
        assert np.isfinite(boxes.geometry).all() and (boxes.geometry[:, 3:6] > 0).all() and all(boxes.names)


def test_damaged_point_labels_give_one_id_a_point_or_clear_errors(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(9))
    for labels in results_of_damaged_copies(tmp_path / "a.npy", lambda path: read_point_labels(path, 9)):
        assert labels.ids.shape == (9,)
