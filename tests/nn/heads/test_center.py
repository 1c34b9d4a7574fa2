import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.nn import CenterHead
from pcdet_lite.nn.heads.center.groups import choose_groups
from pcdet_lite.nn.heads.center.head import CenterMaps
from pcdet_lite.nn.nms import NMS
from pcdet_lite.processing.pack import pack
from pcdet_lite.structures import Boxes, DataSpec, InputSpec, Scene, UserError

DATA = DataSpec(("Walker", "Car", "Rider"), (-8.0, 4.0, -2.0, 8.0, 16.0, 2.0), velocity=True)
GROUPS = [["Car"], ["Rider", "Walker"]]
CHANNELS = {"Car": (0, 0), "Rider": (1, 1), "Walker": (2, 1)}  # and the group
ROWS, COLUMNS, CELL = 24, 32, 0.5
CAR = (1.3, 9.1, 0.2, 4.0, 2.0, 1.5, 2.5)


def head_of(groups=GROUPS, suppression=None, **settings):
    suppression = suppression or NMS("rotated", 0.1, 20)
    return CenterHead(4, DATA, groups, True, suppression, width=4, branch_width=None, **settings)


def batch_of(*boxes, data=DATA):
    return pack(
        [Scene(str(i), np.zeros((0, 3), np.float32), {}, part) for i, part in enumerate(boxes)], data, InputSpec()
    )


def random_maps(clouds=1, codes=10):
    torch.manual_seed(0)
    heat, codes = torch.randn(clouds, ROWS, COLUMNS, 3), torch.randn(clouds, ROWS, COLUMNS, 2, codes)
    return CenterMaps(heat.requires_grad_(), codes.requires_grad_())


def published_radius(length, width, o=0.1):
    total, area = length + width, length * width
    first = (total + math.sqrt(total**2 - 4 * area * (1 - o) / (1 + o))) / 2
    second = total + math.sqrt(total**2 - 4 * (1 - o) * area)
    third = math.sqrt(o**2 * total**2 + 4 * o * (1 - o) * area) - o * total
    return max(2, int(min(first, second, third)))


def published_losses(maps, clouds):
    """The heatmap's loss and the boxes', one box at a time."""
    target, errors = torch.zeros_like(maps.heat), [[], []]
    y, x = torch.meshgrid(torch.arange(ROWS), torch.arange(COLUMNS), indexing="ij")
    for cloud, boxes in enumerate(clouds):
        for box, name, velocity in zip(boxes.geometry, boxes.names, boxes.velocity, strict=True):
            (channel, group), position = CHANNELS[name], (box[:2] - DATA.point_range[:2]) / CELL
            (column, row), radius = position.astype(int), published_radius(*box[3:5] / CELL)
            bump = torch.exp(-((x - column) ** 2 + (y - row) ** 2) / (2 * ((2 * radius + 1) / 6) ** 2))
            bump *= ((x - column).abs() <= radius) & ((y - row).abs() <= radius)
            target[cloud, ..., channel] = target[cloud, ..., channel].maximum(bump)
            code = [*position % 1, box[2], *np.log(box[3:6]), np.cos(box[6]), np.sin(box[6]), *velocity]
            gaps = np.abs(maps.codes[cloud, row, column, group].detach().numpy() - code)
            errors[group].append(np.nansum(gaps * ([1] * 8 + [0.2] * 2)))
    p = maps.heat.detach().sigmoid()
    focal = torch.where(target == 1, -((1 - p) ** 2) * p.log(), -((1 - target) ** 4) * p**2 * (1 - p).log())
    heatmap = focal[..., :1].sum() / max(len(errors[0]), 1) + focal[..., 1:].sum() / max(len(errors[1]), 1)
    return float(heatmap), 0.25 * sum(np.mean(group) for group in errors if group)


@given(seed=st.integers(0, 999), counts=st.lists(st.integers(0, 6), min_size=1, max_size=3))
def test_losses_match_the_published_ones_computed_box_by_box(seed, counts):
    rng = np.random.default_rng(seed)
    clouds = [
        Boxes.of(
            rng.uniform([-8, 4, -1, 0.3, 0.3, 0.5, -3], [8, 16, 1, 12, 5, 3, 3], (count, 7)),
            rng.choice(DATA.classes, count),
            velocity=np.where(rng.random((count, 1)) < 0.3, np.nan, rng.normal(size=(count, 2))),
        )
        for count in counts
    ]
    maps = random_maps(len(clouds))
    terms = head_of(loss_weights={"velocity": 0.2}).losses(maps, batch_of(*clouds))
    actual = terms.pop("heatmap").item(), sum(terms.values()).item()
    assert actual == pytest.approx(published_losses(maps, clouds), rel=1e-4)


@pytest.mark.parametrize(("name", "x"), [("Van", 1.3), ("Car", 1.3), ("Car", 8.9)])
def test_an_ignored_box_or_one_off_the_map_is_neither_object_nor_background(name, x):
    maps, bus = random_maps(), (x, 10.0, 0.0, 9.0, 2.5, 3.0, math.pi / 2)
    sum(head_of(reach=1).losses(maps, batch_of(Boxes.of([bus], [name], [x < 8]))).values()).backward()
    first, last = int((x - 1.25 + 8) / CELL), int((x + 1.25 + 8) / CELL)
    assert not maps.heat.grad[0, 3:21, first : last + 1].any()
    assert (maps.heat.grad[0, :, : first - 3] > 0).all()
    assert not maps.codes.grad.any()


def test_an_object_under_an_ignored_box_is_still_learned():
    maps = random_maps()
    head_of().losses(maps, batch_of(Boxes.of([CAR, CAR], ["Car", "Van"], [False, True])))["heatmap"].backward()
    assert maps.heat.grad[0, 10, 18, 0] < 0


def test_cells_around_two_neighbours_learn_the_nearer_one():
    maps = random_maps()
    pair = Boxes.of([(0.45, 9.25, 9, 1, 1, 1, 0), (1.3, 9.25, -9, 1, 1, 1, 0)], ["Walker", "Rider"])
    head_of(reach=1).losses(maps, batch_of(pair))["height"].backward()
    pull = -maps.codes.grad[0, :, :, 1, 2].sign()
    assert pull[9:12, 14:21].tolist() == [[0, 1, 1, 1, -1, -1, 0]] * 3
    assert pull.count_nonzero() == 15


@pytest.mark.parametrize("settings", [{}, {"heading": "axis", "reach": 1, "suppression": NMS("voting", 0.1, 20)}])
def test_maps_that_minimise_the_loss_decode_to_the_boxes_on_any_extent(settings):
    head, elsewhere = head_of(**settings), DataSpec(DATA.classes, (-9.0, -3.0, -2.0, 3.0, 15.0, 2.0))
    truth = Boxes.of([(-8.9, -2.8, 1, 0.8, 0.6, 1.7, -1), CAR], ["Walker", "Car"], velocity=[(1, 0), (-2, 0.5)])
    batch, maps = batch_of(truth, data=elsewhere), random_maps(codes=sum(head.code_sizes))
    optimizer = torch.optim.Rprop([maps.heat, maps.codes], lr=0.1, step_sizes=(1e-6, 0.5))
    for _ in range(60):
        optimizer.zero_grad()
        sum(head.losses(maps, batch).values()).backward()
        optimizer.step()
    with torch.no_grad():
        (found,) = head.decode(maps, batch, 0.5)
    found = found[found.labels.argsort()]
    assert found.labels.tolist() == [0, 1]
    np.testing.assert_allclose(found.boxes, truth.geometry, atol=0.01)
    np.testing.assert_allclose(found.velocity, truth.velocity, atol=0.01)


def test_wild_outputs_decode_to_finite_boxes_near_the_extent():
    maps = random_maps()
    with torch.no_grad():
        maps.codes[:, ::2, :, :, 3] = maps.codes[:, ::3, :, :, 0] = maps.codes[:, ::5, :, :, 2] = 1e4
        maps.codes[:, :, ::2] = torch.nan
        (found,) = head_of().decode(maps, batch_of(Boxes.of()), 0.0)
    assert found.boxes[:, :3].abs().max() < 30 < found.boxes[:, 3].max()
    assert found.boxes.isfinite().all()


def test_kitti_s_sizes_give_its_published_groups():
    sizes = {"Car": (3.9, 1.6, 1.56), "Pedestrian": (0.8, 0.6, 1.73), "Cyclist": (1.76, 0.6, 1.73)}
    assert choose_groups(sizes).value == [["Car"], ["Cyclist", "Pedestrian"]]


@pytest.mark.parametrize("groups", [[["Car"]], [*GROUPS, ["Car"]], [*GROUPS, []], [["car"], ["Rider", "Walker"]]])
def test_groups_must_name_each_class_once(groups):
    with pytest.raises(UserError, match=r"model\.head\.groups.*Walker, Car, Rider"):
        head_of(groups)


def test_radii_must_match_the_groups():
    with pytest.raises(UserError, match="radii needs 2 values"):
        head_of(suppression=NMS("circle", 0.1, 20, radii=(1.0,)))
