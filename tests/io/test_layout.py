import unicodedata

import numpy as np
import pytest

from pcdet_lite.io.layout import Layout
from pcdet_lite.structures import UserError


def lay_out(root, *names):
    """A name that ends in `!` is a large file, and one that ends in `?` an array of one column."""
    for name in names:
        path = root / name.rstrip("!?")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, np.ones(5) if name.endswith("?") else np.ones((5, 4)))
        else:
            path.write_text("1 2 3\n" * (99 if name.endswith("!") else 1))
    return Layout.of(root)


@pytest.mark.parametrize(
    ("frame", "scan", "label"),
    [
        ("a", "a.bin", "a.txt"),
        ("test", "test.pcd", "test.txt"),
        ("a", "a.PCD", "a.JSON"),
        ("a", "a.txt!", "a.csv"),
        ("a", "a.csv!", "a.txt"),
        ("a", "points/a.txt", "labels/a.txt!"),
        ("a", "Point Clouds/a.ply", "my labels/a.txt"),
        ("a", "lidar/a.pcd.bin", "label/a.txt"),
        ("1.25", "velodyne/1.25.bin", "label_2/1.25.txt"),
        ("day 1/a", "day 1/lidar/a.pcd", "day 1/label/a.json"),
        ("day 1/a", "points/day 1/a.las", "labels/day 1/a.txt"),
        ("raw/a", "raw/a.bin", "done/a.txt"),
        ("a", "to_label/a.bin", "labels/a.txt"),
        ("été", unicodedata.normalize("NFD", "été.laz"), "été.txt"),
    ],
)
def test_a_scan_pairs_with_its_boxes_in_any_usual_layout(tmp_path, frame, scan, label):
    layout = lay_out(tmp_path, scan, label)
    assert layout.scans == {frame: tmp_path / scan.rstrip("!")}
    assert layout.boxes == {frame: tmp_path / label.rstrip("!")}


@pytest.mark.parametrize("label", ["a.label", "a.npy?", "labels/a.npy?", "labels/segmentation/a.bin"])
def test_point_labels_are_not_taken_for_scans(tmp_path, label):
    layout = lay_out(tmp_path, "points/a.npy", label)
    assert (list(layout.scans), layout.point_labels) == (["a"], {"a": tmp_path / label.rstrip("?")})


def test_stray_files_are_passed_over(tmp_path):
    strays = (".DS_Store", "._a.bin", "__MACOSX/a.bin", "README.txt", "calib/a.txt", "a.png", "labels/_classes.json")
    run = ("runs/1/config.yaml", "runs/1/metrics.json", "runs/1/checkpoints/last.ckpt")
    layout = lay_out(tmp_path, "a.bin", "ImageSets/train.txt", *strays, *run)
    assert (list(layout.scans), layout.boxes, layout.unpaired) == (["a"], {}, [])


def test_predictions_beside_the_labels_are_not_learned(tmp_path):
    layout = lay_out(tmp_path, "points/a.bin", "points/b.bin", "labels/a.txt", "found/b.txt")
    assert (list(layout.boxes), layout.unpaired) == (["a"], [tmp_path / "found/b.txt"])


def test_frames_are_in_the_order_of_their_numbers(tmp_path):
    assert list(lay_out(tmp_path, "f10.bin", "f9.bin", "f100.bin").scans) == ["f9", "f10", "f100"]


@pytest.mark.parametrize("names", [("a.bin", "a.pcd"), ("a.bin", "a.txt", "labels/a.json")])
def test_two_files_for_one_purpose_are_refused(tmp_path, names):
    with pytest.raises(UserError, match="Frame a has two"):
        lay_out(tmp_path, *names)


def test_links_are_followed_but_not_in_circles(tmp_path):
    lay_out(tmp_path / "elsewhere", "a.bin")
    (tmp_path / "root").mkdir()
    (tmp_path / "root/points").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/again").symlink_to(tmp_path / "root")
    assert list(Layout.of(tmp_path / "root").scans) == ["a"]


def test_labels_from_two_folders_get_a_warning(tmp_path, caplog):
    lay_out(tmp_path, "points/a.bin", "points/b.bin", "labels/a.txt", "day 2/c.bin", "day 2/labels/c.txt")
    assert not caplog.text
    lay_out(tmp_path, "pred_boxes/b.txt")
    assert "pred_boxes" in caplog.text and "predictions" in caplog.text


@pytest.mark.parametrize("name", ["a.txt", "b.npy", "b.bin"])
def test_a_link_to_nothing_is_named(tmp_path, name):
    (tmp_path / name).symlink_to(tmp_path / "gone")
    with pytest.raises(UserError, match=f"{name} is a link to .*gone"):
        lay_out(tmp_path, "a.bin")


def test_a_folder_is_a_by_product_only_beside_the_scans_that_it_comes_from(tmp_path):
    layout = lay_out(tmp_path, "planes/0.bin", "planes/0.txt", "a/0.bin", "a_reduced/1.bin")
    assert set(layout.scans) == {"planes/0", "a/0", "a_reduced/1"}


def test_boxes_in_a_folder_of_any_name_label_a_split_that_has_no_others(tmp_path):
    lay_out(tmp_path, "train/points/0.bin", "val/points/0.bin")
    for folder in ("train/labels", "val/mine"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "0.txt").write_text("1 2 3 4 2 1.5 0 car\n")
    assert Layout.of(tmp_path).boxes["val/0"] == tmp_path / "val/mine/0.txt"
