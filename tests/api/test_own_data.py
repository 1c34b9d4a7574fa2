import json
import re
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
import yaml

import pcdet_lite
from pcdet_lite.data import Folder
from pcdet_lite.data.diagnostics import diagnose
from tests.commands import CONF, run
from tests.folders import folder_data, moved, train, write_folder, write_scan
from tests.labelled import yards
from tests.models.tiny import tiny_model
from tests.scenes import street, streets

UTM = (456_789.0, 5_428_765.0, 115.0)


def snapshot(root):
    return {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}


def check(root, run_dir, *overrides):
    return run("check", f"--config-dir={CONF}", "data=folder", f"data.root={root}", f"run_dir={run_dir}", *overrides)


@pytest.mark.parametrize("model", ["tiny_3dssd", "tiny_centerpoint", "tiny_kpconv_det"])
def test_one_scan_and_one_label_train_and_the_folder_stays_as_it_was(tmp_path, model):
    root = write_folder(tmp_path / "mes données (1)", [moved(street("rue é", names=["road sign"]), 1000)], ".bin")
    before = snapshot(root)
    outcome = train(root, tmp_path / "run", model=model).succeeded()
    assert snapshot(root) == before
    assert "val/AP/road sign" in json.loads((tmp_path / "run/metrics.json").read_text())
    saved = yaml.safe_load((tmp_path / "run/config.yaml").read_text())["data"]
    assert (saved["length_scale"], saved["augment"]["flip_x"]) == (1000, 0.5)
    assert "data.length_scale = 1000.0  (objects are about 4,000 long" in outcome.output


def test_predictions_return_to_map_coordinates_and_can_be_learned_again(tmp_path):
    scenes = [moved(scene, shift=UTM) for scene in streets(3)]
    train(write_folder(tmp_path / "a", scenes, ".las"), tmp_path / "run").succeeded()
    ckpt, place = tmp_path / "run/checkpoints/last.ckpt", np.add(UTM, (5000, 0, 30))
    write_scan(tmp_path / "b/points/new.las", moved(street("new"), shift=place))
    arguments = f"ckpt={ckpt}", f"input={tmp_path}/b/points", f"output={tmp_path}/b/labels", "format=labelcloud"
    assert "unlike" not in run("predict", *arguments).succeeded().output
    boxes = Folder(tmp_path / "b").read("new").boxes
    assert len(boxes)
    assert np.abs(boxes.geometry[:, :3] - place).max() < 30


def test_predict_warns_once_of_intensity_on_another_scale(tmp_path):
    train(write_folder(tmp_path / "a", streets(3)), tmp_path / "run").succeeded()
    bright = [replace(scene, features={"intensity": scene.features["intensity"] * 255}) for scene in streets(2)]
    arguments = f"input={write_folder(tmp_path / 'b', bright)}", f"output={tmp_path}/out"
    output = run("predict", f"ckpt={tmp_path}/run/checkpoints/last.ckpt", *arguments).succeeded().output
    assert output.count("unlike the training data") == 1
    assert "000.npy is unlike the training data: its intensity reaches 255, against 1." in output


def test_a_column_of_labels_is_checked_trained_and_predicted_in_its_own_ids(tmp_path):
    for scene in yards(2):
        write_scan(
            tmp_path / f"a/{scene.frame_id}.npy", replace(scene, features={"label": scene.point_labels * 63 + 2})
        )
    columns = "data.columns=[x,y,z,label]"
    assert "150 of class 65" in check(tmp_path / "a", tmp_path / "check", columns).succeeded().output
    train(tmp_path / "a", tmp_path / "run", columns, model="tiny_kpconv").succeeded()
    model = pcdet_lite.load(tmp_path / "run/checkpoints/last.ckpt")
    assert model.data.features == ()
    assert set(model.predict(yards(1)[0].xyz).ids) <= {2, 65}


def test_check_describes_the_data_draws_it_and_exits_0_with_warnings(tmp_path):
    root = write_folder(tmp_path / "a", [street("a"), street("b", names=["car"], seed=1), street("c", seed=2)])
    output = check(root, tmp_path / "check", "model=tiny_centerpoint_pillar").succeeded().output
    rows = [line.split() for line in output.splitlines()]
    assert ["train", "2", "2", "540", "540", "540", "0"] in rows
    assert ["Car", "1", "1", "4.00", "1.80", "1.60", "40.00"] in rows
    assert ["boxes", "that", "hold", "a", "point", "2", "100.00"] in rows
    assert "model.voxel_size = " in output
    assert re.search("Warning.*: The labels hold Car beside car", output)
    assert len(list((tmp_path / "check/pictures").glob("*.png"))) == 2


def test_the_advice_on_two_spellings_can_be_typed_as_it_is_printed(tmp_path):
    names = ["Vélo cargo", "vélo cargo", unicodedata.normalize("NFD", "vélo cargo")]
    root = write_folder(
        tmp_path / "a", [street(str(i), names=[name], seed=i) for i, name in enumerate([*names, names[0]])]
    )
    (advice,) = re.findall(r'add "(.*)"', str(diagnose(folder_data(root))[0]))
    output = check(root, tmp_path / "check", advice).succeeded().output
    assert "Objects to learn: 3 Vélo cargo." in output
    assert "Warning" not in output


def test_check_exits_2_where_training_would_stop(tmp_path):
    root = write_folder(tmp_path / "a", streets(2))
    check(root, tmp_path / "first", "data.classes=[car]").refused("No object to learn")
    (root / "labels/001.txt").write_text("1 2 3 Car")
    check(root, tmp_path / "second").refused("001.txt, line 1")
    train(root, tmp_path / "third").refused("001.txt, line 1")
    assert not (tmp_path / "third").exists()


def test_check_without_data_checks_the_machine_and_a_root_needs_a_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pcdet_lite.api.check_install.check_install", lambda: print("the machine"))
    assert run("check").succeeded().output == "the machine\n"
    run("check", "data.root=.").refused("No dataset is chosen")


@pytest.mark.parametrize(("points", "count"), [(60, 128), (540, 512), (3500, 4096)])
def test_3dssd_takes_about_as_many_points_as_a_frame_has(tmp_path, points, count):
    root = write_folder(tmp_path / "a", [street("a", ground=points - 40)])
    model = tiny_model(folder_data(root), num_points="auto")
    assert model.input_spec.num_points == count
