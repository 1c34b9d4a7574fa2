import pickle
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

from pcdet_lite.data.datasets.kitti import Kitti
from pcdet_lite.data.settings import Splits
from pcdet_lite.data.splits import resolve_splits
from pcdet_lite.structures import Detections, UserError
from tests.io.kitti_files import write_frame, write_kitti


def write_lists(root, **lists):
    (root / "ImageSets").mkdir()
    for name, text in lists.items():
        (root / "ImageSets" / f"{name}.txt").write_text(text)


def test_labels_become_lidar_boxes_without_dont_care(tmp_path):
    expected = write_kitti(tmp_path, frames=2)
    for boxes in (Kitti(tmp_path).read("000001").boxes, Kitti(tmp_path).boxes("000001")):
        assert boxes.names.tolist() == ["Car", "Car", "Pedestrian"]
        np.testing.assert_allclose(boxes.geometry, expected[1], atol=1e-9)


def test_a_scan_is_cut_to_the_view_of_its_own_image(tmp_path):
    # 10 m from the camera, the usual image reaches 8.86 m to the left and 8.89 m to the right.
    points = [[10.3, 8.8, 0], [10.3, -8.8, 0], [10.3, 8.9, 0], [10.3, 0, 3], [10.3, 0, -3], [-10, 0, 0], [np.inf] * 3]
    write_frame(tmp_path, "a", np.column_stack([points, np.arange(7)]), "")
    scene = Kitti(tmp_path).read("a")
    assert scene.features["intensity"].tolist() == [0, 1]
    np.testing.assert_allclose(scene.xyz, points[:2], rtol=1e-6)
    assert len(scene.boxes) == 0

    (tmp_path / "training/image_2").mkdir()
    Image.new("1", (1224, 400)).save(tmp_path / "training/image_2/a.png")
    assert Kitti(tmp_path).read("a").features["intensity"].tolist() == [0, 4]


def test_an_empty_scan_is_read_and_a_cut_one_is_named(tmp_path):
    write_frame(tmp_path, "empty", [], "")
    write_frame(tmp_path, "cut", [1, 2, 3], "")
    assert Kitti(tmp_path).read("empty").xyz.shape == (0, 3)
    with pytest.raises(UserError, match=r"cut\.bin"):
        Kitti(tmp_path).read("cut")


def test_a_missing_label_file_is_not_taken_for_an_empty_road(tmp_path):
    write_kitti(tmp_path, frames=2)
    (tmp_path / "training/label_2/000001.txt").unlink()
    with pytest.raises(UserError, match=r"000001\.txt"):
        Kitti(tmp_path).read("000001")


def test_the_road_plane_is_given_in_the_lidar_frame_where_there_is_one(tmp_path):
    write_kitti(tmp_path, frames=2)
    (tmp_path / "training/planes").mkdir()
    (tmp_path / "training/planes/000000.txt").write_text("# Plane\nWidth 4\nHeight 1\n0.02 -1 0.01 1.6\n")
    assert Kitti(tmp_path).ground_plane("000000") == pytest.approx((-0.01, 0.02, -1.697))
    assert Kitti(tmp_path).ground_plane("000001") is None


def test_without_lists_there_is_no_val_split_and_test_frames_have_ids_of_their_own(tmp_path):
    write_kitti(tmp_path, frames=2, test_frames=1)
    (tmp_path / "training/velodyne/._000000.bin").write_bytes(b"left by macOS")
    kitti = Kitti(tmp_path)
    assert kitti.splits() == {"train": ["000000", "000001"], "test": ["testing/000000"]}
    assert kitti.read("testing/000000").boxes is None
    assert kitti.reference("testing/000000").stem == "000000"
    assert {path.parts[-3] for path in kitti.files(["testing/000000"])} == {"testing"}


@pytest.fixture(scope="module")
def whole_kitti(tmp_path_factory):
    """The names of the download's 7,481 label files."""
    folder = tmp_path_factory.mktemp("kitti") / "training/label_2"
    folder.mkdir(parents=True)
    for number in range(7481):
        (folder / f"{number:06}.txt").touch()
    return folder.parents[1]


def test_the_whole_download_gets_the_standard_split(whole_kitti):
    splits = resolve_splits(Kitti(whole_kitti), Splits())
    assert (len(splits["train"]), len(splits["val"])) == (3712, 3769)
    assert splits["train"][:4] == ["000000", "000003", "000007", "000009"]
    assert splits["val"][:4] == ["000001", "000002", "000004", "000005"]
    assert (splits["train"][-1], splits["val"][-1]) == ("007479", "007480")
    held_out = resolve_splits(Kitti(whole_kitti), Splits(train="0*"))
    assert (len(held_out["train"]), held_out["val"][0]) == (5985, "005985")


def test_the_standard_split_equals_the_published_lists(whole_kitti, real_data):
    with tarfile.open(real_data / "kitti_ap/pointgnn_val.tar.xz") as archive:
        lists = {
            name: archive.extractfile(f"ImageSets/{name}.txt").read().decode().split() for name in ("train", "val")
        }
    assert Kitti(whole_kitti).splits() == lists


def test_lists_choose_the_splits_and_train_never_defaults_to_val_frames(tmp_path):
    write_kitti(tmp_path, frames=3)
    write_lists(tmp_path, val="000001\n", test="000000\n")
    assert Kitti(tmp_path).splits() == {"train": ["000000", "000002"], "val": ["000001"]}
    assert Kitti(tmp_path / "training").splits() == Kitti(tmp_path).splits()


def test_listed_frames_that_a_partial_copy_lacks_are_left_out_with_a_warning(tmp_path, caplog):
    write_kitti(tmp_path, frames=2)
    write_lists(tmp_path, train="000000\n000007\n", val="000001\n")
    assert Kitti(tmp_path).splits() == {"train": ["000000"], "val": ["000001"]}
    assert "train.txt: leaving out 1 of its 2 frames" in caplog.text


def test_labels_alone_give_frames_splits_and_references(tmp_path):
    write_kitti(tmp_path, frames=2)
    write_lists(tmp_path, train="000000", val="000001")
    for kind in ("velodyne", "calib"):
        shutil.rmtree(tmp_path / "training" / kind)
    kitti = Kitti(tmp_path)
    reference = pickle.loads(pickle.dumps(kitti.reference(kitti.splits()["val"][0])))
    assert kitti.frames() == ["000000", "000001"]
    assert (len(reference.labels), reference.calibration) == (4, None)


def test_a_wrong_root_is_refused_with_the_way_out(tmp_path):
    write_kitti(tmp_path / "object", frames=1)
    with pytest.raises(UserError, match=r"Set data\.root to .*object\.$"):
        Kitti(tmp_path)
    with pytest.raises(UserError, match=r"no folder .*nowhere"):
        Kitti(tmp_path / "nowhere")


def test_real_boxes_project_onto_their_labelled_image_boxes(real_data):
    kitti = Kitti(real_data / "kitti")
    pixel_errors, alpha_errors = [], []
    for frame in kitti.frames():
        reference, boxes = kitti.reference(frame), kitti.boxes(frame)
        labels = reference.labels[reference.labels.names != "DontCare"]
        whole = (labels.names == "Car") & (labels.truncation == 0)
        found = Detections(boxes.geometry[whole], np.ones(whole.sum()), np.zeros(whole.sum(), int), ("Car",))
        results = reference.to_results(found)
        np.testing.assert_allclose(results.bottoms, labels.bottoms[whole], atol=1e-9)
        pixel_errors += abs(results.image_boxes - labels.image_boxes[whole]).max(axis=1).tolist()
        alpha_errors += abs(np.sin((results.alpha - labels.alpha[whole]) / 2)).tolist()
    assert np.median(pixel_errors) < 2
    assert max(alpha_errors) < 0.02


def test_a_real_full_scan_is_cut_to_the_quarter_ahead(real_data):
    xyz = Kitti(real_data / "kitti").read("000003").xyz
    assert 15_000 < len(xyz) < 25_000
    assert np.degrees(abs(np.arctan2(xyz[:, 1], xyz[:, 0]))).max() < 42
