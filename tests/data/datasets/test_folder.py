import json
from dataclasses import replace

import numpy as np
import pytest

from pcdet_lite.data import DetectionDataModule, Folder, SegmentationDataModule
from pcdet_lite.data.datasets import folder_boxes
from pcdet_lite.structures import UNLABELLED, Boxes, UserError
from tests.folders import folder_data, write_folder, write_scan
from tests.io.label_files import datumaro, labelcloud, save
from tests.io.point_files import street_scan, write_las, write_pcd
from tests.scenes import street, streets


def test_a_missing_label_file_is_reported_and_an_empty_one_is_learned(tmp_path, caplog):
    scenes = streets(7)
    scenes[1] = replace(scenes[1], boxes=Boxes.of())
    scenes[5:] = [replace(scene, boxes=None) for scene in scenes[5:]]
    splits = folder_data(write_folder(tmp_path, scenes)).splits
    assert splits == {"train": ["000", "001", "002", "003"], "val": ["004"], "test": ["005", "006"]}
    assert "2 of 7 scans have no label file, such as" in caplog.text


@pytest.mark.parametrize("entry", ["002", "002.npy", "points/002.npy"])
def test_image_sets_are_honoured(tmp_path, entry):
    (write_folder(tmp_path, streets(4)) / "ImageSets").mkdir()
    save(tmp_path / "ImageSets/train.txt", "\ufeff003\r\n\r\n000\r\ngone\r\n")
    save(tmp_path / "ImageSets/val.txt", entry)
    assert folder_data(tmp_path).splits == {"train": ["003", "000"], "val": ["002"], "test": []}


def test_a_list_that_names_no_scan_is_refused(tmp_path):
    (write_folder(tmp_path, streets(2)) / "ImageSets").mkdir()
    save(tmp_path / "ImageSets/val.txt", "frame_1")
    with pytest.raises(UserError, match=r"val\.txt lists no scan.*'frame_1'.*'000'"):
        Folder(tmp_path).splits()


def test_folders_named_for_a_split_are_that_split(tmp_path):
    for name in ("Valid", "train"):
        write_folder(tmp_path / name, streets(1))
    assert folder_data(tmp_path).splits == {"train": ["train/000"], "val": ["Valid/000"], "test": []}


@pytest.mark.parametrize(("lengths", "held"), [((4, 4, 3), "drive 2"), ((2, 9), "drive 0")])
def test_no_drive_lands_in_both_splits(tmp_path, lengths, held):
    for drive, length in enumerate(lengths):
        write_folder(tmp_path / f"drive {drive}", streets(length, ground=5))
    splits = folder_data(tmp_path).splits
    assert {frame.split("/")[0] for frame in splits["val"]} == {held}
    assert not any(frame.startswith(held) for frame in splits["train"])


@pytest.mark.parametrize("scans", ["point_clouds/default/day", "my own copies"])
def test_a_cvat_export_is_read_as_it_is(tmp_path, scans):
    for folder in ("annotations", scans):
        (tmp_path / folder).mkdir(parents=True)
    save(tmp_path / "annotations/default.json", datumaro())
    for stem in "ab":
        write_pcd(tmp_path / scans / f"{stem}.pcd", street_scan(), "binary")
    folder = Folder(tmp_path)
    first, second = (folder.read(frame).boxes for frame in folder.frames())
    assert (first.geometry.tolist(), len(second)) == ([pytest.approx([1, 2, 3, 4, 2, 1.5, 0.5])], 0)


def write_export(root):
    for stem in "ab":
        write_scan(root / f"point_clouds/default/day/{stem}.npy", street(stem))
    (root / "annotations").mkdir()
    save(root / "annotations/default.json", datumaro())
    return root


def test_a_cvat_export_and_label_files_are_read_together(tmp_path):
    write_folder(write_export(tmp_path) / "new", [street("c")])
    save(tmp_path / "annotations/stray.json", labelcloud())
    save(tmp_path / "point_clouds/default/day/b.txt", "1 2 3 4 2 1.5 0.5 bus")
    folder = Folder(tmp_path)
    assert [folder.boxes(frame).names.tolist() for frame in folder.frames()] == [["road sign"], ["bus"], ["Car"]]
    save(tmp_path / "point_clouds/default/day/a.txt", "")
    with pytest.raises(UserError, match=r"two files.*default\.json.*a\.txt"):
        Folder(tmp_path)


def test_a_cvat_export_is_parsed_once_and_has_no_rival_convention(tmp_path, monkeypatch, caplog):
    parsed, parse = [], folder_boxes.recognise
    monkeypatch.setattr(folder_boxes, "recognise", lambda path: parsed.append(path) or parse(path))
    folder = Folder(write_export(tmp_path), box_origin="bottom")
    assert (folder.rival_boxes("default/day/a"), folder.boxes("default/day/a").geometry[0, 2]) == ({}, 3)
    assert len(parsed) == 1
    assert "data.box_origin=bottom applies to text labels only" in caplog.text


def test_overlapping_image_sets_are_named(tmp_path, caplog):
    (write_folder(tmp_path, streets(4)) / "ImageSets").mkdir()
    save(tmp_path / "ImageSets/val.txt", "002\n003")
    assert folder_data(tmp_path).splits["train"] == ["000", "001"]
    assert "also in" not in caplog.text
    save(tmp_path / "ImageSets/train.txt", "000\n001\n002")
    assert folder_data(tmp_path).splits["train"] == ["000", "001"]
    assert "1 of the 3 frames in the dataset's train list are also in its val list" in caplog.text
    save(tmp_path / "ImageSets/train.txt", "002\n003")
    with pytest.raises(UserError, match=r"Every frame.*also in its val list"):
        folder_data(tmp_path).frames("train")


def test_labels_that_pair_with_no_scan_are_named(tmp_path, caplog):
    write_folder(tmp_path, [street("scan_1")])
    (tmp_path / "labels/scan_1.txt").rename(tmp_path / "labels/label_1.txt")
    with pytest.raises(UserError, match="have no box labels"):
        folder_data(tmp_path).stats  # noqa: B018
    assert "label_1.txt and" in caplog.text


@pytest.mark.parametrize(("name", "cause"), [("", "holds no scan"), ("nowhere", "There is no folder")])
def test_a_root_without_scans_is_refused(tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        Folder(tmp_path / name)


def test_an_empty_column_costs_no_point(tmp_path):
    scene = street("a")
    gaps = {"red": np.full(540, np.nan), "curvature": np.where(np.arange(540) % 2, np.nan, 1.0)}
    write_folder(tmp_path, [replace(scene, features=scene.features | gaps)])
    data = DetectionDataModule(Folder(tmp_path, ["x", "y", "z", "intensity", *gaps]))
    assert (data.summary.point_counts.tolist(), data.spec.features) == ([540], ("intensity",))


def test_five_columns_that_also_divide_by_four_are_not_read_as_garbage(tmp_path):
    scene = street("a", ground=1960)
    write_folder(tmp_path, [replace(scene, features=scene.features | {"ring": np.arange(2000) % 32})], ".bin")
    with pytest.raises(UserError, match=r"fit 5 columns.*data\.columns=\[x,y,z,intensity,_\]"):
        Folder(tmp_path).read("a")
    assert Folder(tmp_path, ["x", "y", "z", "intensity", "_"]).read("a").xyz.tolist() == scene.xyz.tolist()


@pytest.mark.parametrize("source", ["label", "npy", "column"])
def test_point_labels_keep_their_ids_and_are_no_feature(tmp_path, source):
    ids = np.resize([65, 2, 0xFFFF, 1], 540)
    for stem in "ab":
        scene = street(stem)
        if source == "column":
            scene = replace(scene, features=scene.features | {"label": ids})
        elif source == "npy":
            np.save(tmp_path / f"{stem}.npy", ids)
        else:
            ids.astype(np.uint32).tofile(tmp_path / f"{stem}.label")
        write_scan(tmp_path / f"{stem}.bin", scene)
    folder = Folder(tmp_path, columns=["x", "y", "z", "intensity", "Label"] if source == "column" else None)
    scene, spec = folder.read("a"), SegmentationDataModule(folder, ignore=[1], class_map={65: "wire"}).spec
    assert (scene.point_labels[:4].tolist(), list(scene.features)) == ([2, 1, UNLABELLED, 0], ["intensity"])
    assert (spec.classes, spec.class_ids) == (("2", "wire"), (2, 65))


def test_a_classification_that_was_never_filled_in_is_no_label(tmp_path):
    write_las(tmp_path / "a.las", street_scan())
    assert Folder(tmp_path).read("a").point_labels is None
    with pytest.raises(UserError, match=r"a\.las has no column truth.*classification"):
        Folder(tmp_path, label_column="truth")


def test_object_ids_are_not_taken_for_classes(tmp_path):
    write_scan(tmp_path / "a.bin", street("a", ground=2000))
    np.save(tmp_path / "a.npy", np.arange(2040))
    with pytest.raises(UserError, match="2,040 different ids"):
        Folder(tmp_path)


@pytest.mark.parametrize(
    ("name", "frames", "boxes"), [("openpcdet_custom", 4, 5), ("sustechpoints", 1, None), ("labelcloud", 1, 1)]
)
def test_real_folders_are_read_as_they_are(real_data, name, frames, boxes):
    root = real_data / "formats" / name
    boxes = boxes or len(json.loads(next(root.glob("label/*.json")).read_text()))
    folder = Folder(root)
    assert (len(folder.frames()), sum(len(folder.read(frame).boxes) for frame in folder.frames())) == (frames, boxes)
    assert name != "labelcloud" or "cart" in folder.point_classes
