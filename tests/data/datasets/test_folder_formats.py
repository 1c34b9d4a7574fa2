"""The layouts and label formats that people bring, each written here as its program writes it."""

import json
import re
import shlex
from dataclasses import replace

import laspy
import numpy as np
import pytest

import pcdet_lite
from pcdet_lite.data import DetectionDataModule, Folder, SegmentationDataModule
from pcdet_lite.io import read_boxes
from pcdet_lite.io.labels import LABEL_FORMATS
from pcdet_lite.structures import Detections, InputSpec, UserError
from tests.commands import run
from tests.folders import demo_scenes, moved, train, write_folder, write_labels, write_scan
from tests.io.label_files import save, sustechpoints, xyz
from tests.labelled import yard
from tests.scenes import CAR, inside, street

BOX = "12.4 -3.1 -0.9 4.2 1.8 1.5 0.35"
SCENE, YARD = street("a", per_box=300), yard("a", count=2000)


def check(root, *keys):
    return run("check", "data=folder", f"data.root={root}", f"run_dir={root.parent}/run{len(keys)}", *keys)


def advised(outcome, key):
    """The override for this key that a message printed, as a shell would pass it."""
    return shlex.split(re.search(rf"'?{re.escape(key)}=\S*[^\s.]", outcome.output)[0])[0]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    return save(path, content)


def supervisely_figure(key):
    x, y, z, length, width, height, yaw = CAR
    geometry = {"position": (x, y, z), "rotation": (0, 0, yaw - np.pi / 2), "dimensions": (width, length, height)}
    return {"objectKey": key, "geometryType": "cuboid_3d", "geometry": {k: xyz(v) for k, v in geometry.items()}}


CONTOUR = {"center3D": xyz(CAR[:3]), "size3D": xyz(CAR[3:6]), "rotation3D": xyz((0, 0, 0.5))}
XTREME1 = {"className": "Car", "contour": CONTOUR}
PSR = {"position": xyz(CAR[:3]), "scale": xyz(CAR[3:6]), "rotation": xyz((0, 0, 0.5))}
OBJECTS = [{"key": "k", "classTitle": "Car"}]
LAYOUTS = {
    "objs": ("lidar/a.npy", "label/a.json", {"objs": [sustechpoints()[0] | {"obj_type": "Car", "psr": PSR}]}),
    "xtreme1": ("lidar_point_cloud_0/a.npy", "result/a.json", {"objects": [XTREME1]}),
    "xtreme1 list": ("lidar_point_cloud_0/a.npy", "result/a-17.json", [{"objects": [XTREME1]}]),
    "project": ("ds/pointcloud/a.npy", "ds/ann/a.npy.json", {"objects": OBJECTS, "figures": [supervisely_figure("k")]}),
    "episode": (
        "ds/pointcloud/a.npy",
        "ds/annotation.json",
        {"objects": OBJECTS, "framesCount": 1, "frames": [{"index": 0, "figures": [supervisely_figure("k")]}]},
    ),
    "any names": ("mylidar/a.npy", "truth/a.txt", f"{' '.join(map(str, CAR))} Car\n"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_program_s_folder_gives_the_car(tmp_path, name):
    scan, labels, content = LAYOUTS[name]
    write_scan(tmp_path / scan, SCENE)
    put(tmp_path / labels, content)
    folder = Folder(tmp_path)
    (boxes,) = map(folder.boxes, folder.frames())
    assert boxes.names.tolist() == ["Car"] and boxes.geometry[0] == pytest.approx(CAR)


@pytest.mark.parametrize("name", LABEL_FORMATS)
def test_each_written_format_trains_again_with_its_boxes_names_and_tracks(tmp_path, name):
    classes = ("1.5", "007", '6" pipe 2', "汽车")
    boxes = np.add(CAR, np.outer(np.arange(4), [5, 0, 0, 0, 0, 0, 0.7]))
    found = Detections(boxes, np.linspace(0.9, 0.6, 4), np.arange(4), classes, track_ids=np.array([3, 4, 5, 6]))
    writer = LABEL_FORMATS[name].write(tmp_path)
    for stem in "ab":
        writer.write((tmp_path / f"{stem}.npy").relative_to(tmp_path), SCENE, found)
    writer.finish()
    if not any(tmp_path.rglob("*.pcd")):
        for stem in "ab":
            write_scan(tmp_path / f"{stem}.npy", SCENE)
    folder = Folder(tmp_path)
    first, second = map(folder.read, folder.frames())
    assert first.boxes.names.tolist() == list(classes) and len(first) == len(SCENE)
    assert first.boxes.geometry == pytest.approx(boxes, abs=1e-5)
    if name != "labelcloud":
        assert len(set(first.boxes.track_ids)) == 4 and (first.boxes.track_ids == second.boxes.track_ids).all()


@pytest.mark.parametrize("order", ["hwl", "lwh"])
def test_kitti_lines_with_no_camera_are_read_after_the_advice_in_either_order_of_sizes(tmp_path, order):
    sizes = CAR[3:6] if order == "lwh" else CAR[5:2:-1]
    write_scan(tmp_path / "d/velodyne/a.bin", SCENE)
    put(tmp_path / "d/label_2/a.txt", " ".join(map(str, ["Car", *[0] * 7, *sizes, *CAR[:3], CAR[6]])))
    refusal = check(tmp_path / "d").refused("KITTI line")
    assert "calib" not in refusal.output
    check(tmp_path / "d", advised(refusal, "data.kitti_lines")).succeeded()
    assert Folder(tmp_path / "d", kitti_lines="lidar").boxes("a").geometry[0] == pytest.approx(CAR)


def test_splits_may_number_from_zero_again_beside_another_toolbox_s_by_products(tmp_path, caplog):
    for split, count in (("train", 1), ("val", 2)):
        write_scan(tmp_path / split / "pcd/000000.npy", SCENE)
        write_labels(tmp_path / split / "label/000000.txt", street("", [CAR] * count).boxes)
    write_scan(tmp_path / "custom_gt_database/000000_Car_0.bin", SCENE)
    folder = Folder(tmp_path)
    assert {split: len(folder.boxes(frame)) for split, (frame,) in folder.splits().items()} == {"train": 1, "val": 2}
    assert len(folder.frames()) == 2 and "no label file" not in caplog.text


def test_two_scans_for_a_frame_are_settled_by_the_advice(tmp_path):
    root = write_folder(tmp_path / "d", [SCENE])
    write_scan(root / "points/a.bin", SCENE)
    check(root, advised(check(root).refused("two scans"), "data.exclude")).succeeded()


@pytest.mark.parametrize(
    ("file", "words"), [("tracklet_labels.xml", "Datumaro 3D"), ("a.yaml", "x y z l w h yaw class")]
)
def test_labels_that_are_not_read_are_named_with_a_step(tmp_path, file, words):
    write_scan(tmp_path / "d/a.npy", SCENE)
    put(tmp_path / "d" / file, "unread")
    check(tmp_path / "d").refused(file, words)


POINT_LABELS = {
    "semantic_mask/a.bin": lambda path, ids: ids.astype(np.int64).tofile(path),
    "pts_semantic_mask/a.bin": lambda path, ids: ids.astype(np.uint8).tofile(path),
    "points/a.labels": lambda path, ids: np.savetxt(path, ids, "%d"),
    "labels/a.txt": lambda path, ids: np.savetxt(path, ids, "%d", header="class", newline="\r\n"),
}


@pytest.mark.parametrize("file", POINT_LABELS)
def test_point_labels_are_read_in_each_toolbox_s_layout(tmp_path, file):
    write_scan(tmp_path / "points/a.bin", YARD)
    (tmp_path / file).parent.mkdir(exist_ok=True)
    POINT_LABELS[file](tmp_path / file, YARD.point_labels + 3)
    folder = Folder(tmp_path)
    assert (folder.frames(), folder.point_class_ids) == (["a"], [3, 4])
    assert (folder.read("a").point_labels == YARD.point_labels).all()


def test_a_pointcept_scene_is_one_frame(tmp_path):
    (scene := tmp_path / "train/room").mkdir(parents=True)
    arrays = {"coord": YARD.xyz, "color": np.full((2000, 3), 9, np.uint8), "segment": YARD.point_labels}
    for name, values in arrays.items():
        np.save(scene / name, values)
    folder = Folder(tmp_path)
    (read,) = map(folder.read, folder.frames())
    assert list(read.features) == ["red", "green", "blue"] and (read.point_labels == YARD.point_labels).all()


def test_labels_in_the_fourth_column_are_read_after_the_advice(tmp_path):
    (root := tmp_path / "d").mkdir()
    np.savetxt(root / "a.txt", np.column_stack([YARD.xyz, YARD.point_labels, YARD.features["intensity"]]))
    key = advised(check(root, "model=kpconv_small").refused(), "data.columns")
    assert key == "data.columns=[x,y,z,label,intensity]"
    assert "1,800 of class 0" in check(root, key, "model=kpconv_small").succeeded().output


def test_points_at_the_origin_are_neither_learned_nor_labelled_nor_scored(tmp_path):
    missed = np.arange(2000) % 4 == 1
    write_scan(tmp_path / "d/a.bin", replace(YARD, xyz=YARD.xyz * ~missed[:, None]))
    np.where(missed, 1, YARD.point_labels).astype("<u4").tofile(tmp_path / "d/a.label")
    assert SegmentationDataModule(Folder(tmp_path / "d")).stats.class_counts == {"0": 1300, "1": 200}
    assert "over 1,500 labelled" in train(tmp_path / "d", tmp_path / "run", model="tiny_kpconv").succeeded().output
    labels = pcdet_lite.load(tmp_path / "run/checkpoints/last.ckpt").predict(tmp_path / "d/a.bin").labels
    assert ((labels == -1) == missed).all()


@pytest.mark.parametrize(("suffix", "point_format", "wall"), [(".las", 3, 6), (".laz", 7, 64)])
def test_a_labelled_las_comes_back_with_all_that_it_held(tmp_path, suffix, point_format, wall):
    header = laspy.LasHeader(point_format=point_format, version="1.4")
    header.offsets, header.system_identifier = [4e5, 5e6, 0], "my scanner"
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 32N",UNIT["metre",1]]'))
    header.add_extra_dim(laspy.ExtraBytesParams("range", np.float32))
    las = laspy.LasData(header)
    las.x, las.y, las.z = (YARD.xyz + header.offsets).T
    las.classification, las.gps_time = np.where(YARD.point_labels, wall, 2), np.arange(2000)
    las["range"], las.withheld = np.arange(2000), np.arange(2000) % 2
    (tmp_path / "d").mkdir()
    las.write(scan := tmp_path / f"d/a{suffix}", laz_backend=laspy.LazBackend.Lazrs)
    train(tmp_path / "d", tmp_path / "run", model="tiny_kpconv").succeeded()
    keys, before = (f"ckpt={tmp_path}/run/checkpoints/last.ckpt", f"input={scan}"), scan.read_bytes()

    run("predict", *keys, f"output={tmp_path / 'out'}").succeeded()
    back = laspy.read(tmp_path / f"out/a{suffix}", laz_backend=laspy.LazBackend.Lazrs)
    assert np.array_equal(back.classification, np.fromfile(tmp_path / "out/a.label", "<u4"))
    assert all(np.array_equal(back[n], las[n]) for n in las.point_format.dimension_names if n != "classification")
    assert back.header.system_identifier == "my scanner" and (back.header.offsets == header.offsets).all()
    assert "UTM 32N" in back.vlrs.get("WktCoordinateSystemVlr")[0].string

    run("predict", *keys, f"output={scan.parent}", "format=las", "overwrite=true").refused("is an input")
    run("predict", *keys, f"output={scan.parent}").succeeded()
    assert scan.read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        f"x,y,z,l,w,h,yaw,class,name\n{BOX.replace(' ', ',')},Car,car_001",
        "# h w l x y z yaw class\n1.5 1.8 4.2 12.4 -3.1 -0.9 0.35 Car",
        "size_x,size_y,size_z,pos_x,pos_y,pos_z,yaw,label\n4.2,1.8,1.5,12.4,-3.1,-0.9,0.35,Car",
        f"{BOX} Car # parked",
    ],
)
def test_a_header_or_a_comment_over_boxes_is_honoured(tmp_path, text):
    boxes = read_boxes(put(tmp_path / "a.txt", text))
    assert (boxes.geometry.tolist(), boxes.names.tolist()) == ([list(map(float, BOX.split()))], ["Car"])


@pytest.mark.parametrize(
    ("header", "words"),
    [("x,y,z,l,w,h,yaw,label,type", "label and type"), ("xmin,ymin,zmin,xmax,ymax,zmax,yaw,class,id", "corners")],
)
def test_an_ambiguous_header_over_boxes_is_refused(tmp_path, header, words):
    with pytest.raises(UserError, match=words):
        read_boxes(put(tmp_path / "a.txt", f"{header}\n{BOX.replace(' ', ',')},Car,cuboid"))


def test_a_folder_in_map_coordinates_is_recentred_in_python_too_or_else_refused(tmp_path):
    folder = Folder(write_folder(tmp_path, [moved(scene, shift=(4e5, 5e6, 200)) for scene in demo_scenes(3)]))
    batch = next(iter(DetectionDataModule(folder, num_workers=0, batch_size=1).train_dataloader(InputSpec())))
    assert len(batch.points) > 1000 and len(batch.boxes)
    with pytest.raises(UserError, match=r"data\.recentre=true"):
        _ = DetectionDataModule(folder, recentre=False).spec


def test_a_real_episode_gives_its_boxes_and_their_points(real_data):
    folder = Folder(real_data / "lyft_scene")
    assert len(folder.frames()) == 125 and sum(len(folder.boxes(frame)) for frame in folder.frames()) == 3039
    for frame in json.loads((real_data / "lyft_scene/expected.json").read_text())["frames"]:
        scene = folder.read(folder.frames()[frame["index"]])
        geometry, names, tracks = zip(*((box[:7], *box[7:]) for box in frame["boxes"]), strict=True)
        assert scene.boxes.geometry == pytest.approx(np.array(geometry), abs=1e-5)
        assert (scene.boxes.names.tolist(), scene.boxes.track_ids.tolist()) == (list(names), list(tracks))
        counts = [inside(scene.xyz, box).sum() for box in scene.boxes.geometry]
        assert counts == pytest.approx(frame["points_in_box"], abs=2)
