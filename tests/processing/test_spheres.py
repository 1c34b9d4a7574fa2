import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.processing.grid_index import GridIndex
from pcdet_lite.processing.model_input import to_model_input
from pcdet_lite.processing.spheres import cover_with_spheres, cut_sphere
from pcdet_lite.processing.subsample import subsample
from pcdet_lite.structures import DataSpec, InputSpec, Scene

seeds = st.integers(0, 1000)


def cloud(seed, count=400):
    return Scene("a", np.random.default_rng(seed).uniform(-5, 5, (count, 3)).astype(np.float32))


def test_a_cell_gets_its_barycentre_its_mean_feature_and_its_commonest_label():
    xyz = np.float32([[0.1, 0.1, 0.1], [-0.5, 0, 0], [0.3, 0.5, 0.1], [0.5, 0.3, 0.7], [0.3, 0.3, 0.3], [3, 0, 0]])
    colours, labels = np.uint8([250, 7, 250, 240, 220, 1]), np.int16([2, -1, 1, 1, -1, 0])
    cells, cell_of = subsample(Scene("a", xyz, {"red": colours}, point_labels=labels), 1.0)
    np.testing.assert_allclose(cells.xyz, [[0.3, 0.3, 0.3], [-0.5, 0, 0], [3, 0, 0]], atol=1e-6)
    assert cells.features["red"].tolist() == [240, 7, 1]
    assert cells.point_labels.tolist() == [1, -1, 0]
    assert cell_of.tolist() == [0, 1, 0, 0, 0, 2]


def test_an_over_full_cloud_is_thinned_all_over():
    spec, wanted = DataSpec(("a",), (-5, -5, -5, 5, 5, 5)), InputSpec(cell_size=0.01, max_points=100)
    scene = cloud(0, 5000)
    thinned = to_model_input(scene.take(scene.xyz[:, 0].argsort()), spec, wanted, np.random.default_rng(0))
    assert len(np.unique(thinned.xyz, axis=0)) == 100
    assert np.ptp(thinned.xyz, axis=0).min() > 9


@given(seeds, st.floats(0.1, 8))
def test_a_sphere_holds_the_points_within_its_radius_around_the_vertical_axis(seed, radius):
    scene = cloud(seed)
    sphere = cut_sphere(scene, scene.xyz[0], radius, own_ground=False)
    assert sphere.rows.tolist() == np.flatnonzero(np.linalg.norm(scene.xyz - scene.xyz[0], axis=1) < radius).tolist()
    np.testing.assert_allclose(sphere.scene.xyz, scene.xyz[sphere.rows] - scene.xyz[0] * (1, 1, 0), atol=1e-6)


def test_a_sphere_in_a_treetop_measures_heights_from_the_ground_below():
    xyz = np.float32([[0, 0, 130]] + [[0.5, 0, 100]] * 9 + [[50, 0, 0]] * 90)
    assert cut_sphere(Scene("a", xyz), xyz[0], 2.0, own_ground=True).scene.xyz.tolist() == [[0, 0, 30]]


@given(seeds, st.floats(1, 6), st.sampled_from([4, 50, 1000]))
def test_a_cover_has_every_wanted_point_in_the_core_of_a_whole_sphere(seed, radius, limit):
    scene, wanted, covered = cloud(seed), np.arange(0, 400, 3), set()
    for sphere in cover_with_spheres(scene, wanted, radius, False, limit):
        distances = np.linalg.norm(scene.xyz - scene.xyz[sphere.rows[sphere.centrality.argmax()]], axis=1)
        nearest = np.argsort(distances)[:limit]
        assert set(sphere.rows) == set(nearest[distances[nearest] < radius])
        covered.update(sphere.rows[distances[sphere.rows] < 0.8 * radius + 1e-5])
    assert covered >= set(wanted)


@given(seeds, st.floats(1, 12))
def test_blocks_own_each_point_once_and_bring_its_surroundings(seed, side):
    xyz, owners = cloud(seed).xyz, np.zeros(400, int)
    for rows, own in GridIndex(xyz, side).blocks(margin=0.9):
        owners[rows[own]] += 1
        gaps = np.linalg.norm(xyz[:, None] - xyz[rows[own]], axis=2).min(axis=1)
        assert set(np.flatnonzero(gaps < 0.9)) <= set(rows)
    assert (owners == 1).all()
