from dataclasses import replace

import numpy as np
import pytest

from pcdet_lite.processing.cloud_stats import differences
from tests.folders import demo_scenes, folder_data, moved, write_folder


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return folder_data(write_folder(tmp_path_factory.mktemp("traits"), demo_scenes(6))).spec


def test_new_scans_from_the_same_sensor_are_not_unusual(spec):
    assert [differences(scene, spec, cropped=True) for scene in demo_scenes(14)[6:]] == [{}] * 8


@pytest.mark.parametrize(
    ("change", "topics"),
    [
        (
            lambda scene: replace(scene, features={"intensity": scene.features["intensity"] * 255}),
            {"feature intensity"},
        ),
        (lambda scene: moved(scene, shift=(0, 0, 1.5)), {"ground"}),
        (lambda scene: moved(scene, shift=(100, 0, 0)), {"range"}),
        (lambda scene: moved(scene, 1000), {"width", "ground", "range"}),
        (lambda scene: scene.take(np.arange(0, len(scene), 8)), {"count"}),
        (lambda scene: scene.take(np.arange(0)), set()),
    ],
)
def test_each_difference_from_the_training_data_is_named(spec, change, topics):
    assert set(differences(change(demo_scenes(1)[0]), spec, cropped=True)) == topics


def test_a_segmenter_takes_scenes_of_any_extent(spec):
    assert differences(moved(demo_scenes(1)[0], shift=(100, 0, 0)), spec, cropped=False) == {}
