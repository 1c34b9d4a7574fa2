import numpy as np
import pytest
import torch
from hypothesis import given

from pcdet_lite import ops
from pcdet_lite.nn.refiner.examples import Examples
from pcdet_lite.nn.refiner.network import BoxRefiner
from pcdet_lite.nn.refiner.regions import POINTS, Regions, at_origin, corrected, scattered
from pcdet_lite.structures import Batch, Decoded
from tests.ops.inputs import random_boxes, seeds

NOTHING = Decoded(torch.zeros(0, 7), torch.zeros(0), torch.zeros(0, dtype=torch.int64))


def on_faces(boxes, count=100):
    """[M × count, 3] points on the boxes' surfaces."""
    unit = torch.rand(len(boxes), count, 3) - 0.5
    unit = unit / unit.abs().amax(dim=2, keepdim=True) / 2
    x, y, z = (unit * boxes[:, None, 3:6]).unbind(2)
    turned = torch.complex(x, y) * torch.polar(torch.ones(len(boxes), 1), boxes[:, 6:])
    return (torch.stack([turned.real, turned.imag, z], dim=2) + boxes[:, None, :3]).flatten(0, 1)


def row_of_boxes(count=12):
    boxes = torch.rand(count, 7) * torch.tensor([1, 1, 1, 1.5, 0.5, 0.5, 6]) + torch.tensor([0, 0, 0, 3, 1.4, 1.3, -3])
    boxes[:, 0] += 12 * torch.arange(count)
    return boxes


def batch_of(*clouds, ignored=False):
    """Each cloud is its boxes, with points on their faces."""
    boxes, box_offsets = torch.cat(clouds), torch.tensor([0, *map(len, clouds)]).cumsum(0)
    labels = torch.zeros(len(boxes), dtype=torch.int64), torch.full([len(boxes)], ignored), torch.zeros(len(boxes), 2)
    return Batch(on_faces(boxes), 100 * box_offsets, boxes, *labels, box_offsets, None, (), ("",) * len(clouds), None)


def decoded(boxes):
    return Decoded(boxes, torch.full([len(boxes)], 0.9), torch.arange(len(boxes)), boxes[:, :2])


def test_a_region_shows_its_points_from_its_box_and_repeats_few():
    box = torch.tensor([[10.0, 5, 1, 4, 2, 2, np.pi / 2], [-50, 0, 0, 1, 1, 1, 0]])
    points = torch.tensor([[10.0, 7, 1, 0.1], [8.6, 5, 0, 0.2], [12, 5, 1, 0.3]])  # ahead, in the margin, outside
    regions = Regions.around(box, torch.tensor([0, 2]), points, torch.tensor([0, 3]))
    expected = torch.tensor([[2, 0, 0, 0.1], [0, 1.4, -1, 0.2]]).repeat(POINTS // 2, 1)
    torch.testing.assert_close(regions.points, torch.stack([expected, 0 * expected]))
    assert regions.counts.tolist() == [2, 0]


@pytest.mark.parametrize("count", [500, 1024, 30_000])
def test_the_first_scattered_points_cover_a_scan_whatever_is_packed_before_it(count):
    rows = torch.arange(count)[:, None]
    alone = scattered(rows, torch.tensor([0, count]))
    assert alone[:POINTS, 0].sort().values.diff().max() < 3 * count / POINTS
    assert torch.equal(scattered(torch.cat([rows[:77], rows]), torch.tensor([0, 77, 77, 77 + count]))[77:], alone)


@given(seeds)
def test_a_correction_moves_a_box_along_its_own_axes_and_keeps_its_yaw_in_range(seed):
    boxes = torch.tensor(random_boxes(8, seed)).double()
    moved = corrected(boxes, torch.tensor([2, 1, 3, 0, np.log(2), 0, 2.5]).expand(8, 7)).numpy()
    heading = np.exp(1j * boxes[:, 6].numpy())
    assert (moved[:, :2] - boxes[:, :2].numpy()) @ [1, 1j] == pytest.approx((2 + 1j) * heading)
    assert moved[:, 2:6] == pytest.approx((boxes[:, 2:6].numpy() + np.array([3, 0, 0, 0])) * [1, 1, 2, 1])
    assert np.exp(1j * moved[:, 6]) == pytest.approx(heading * np.exp(2.5j))
    assert abs(moved[:, 6]).max() <= np.pi


def test_each_example_s_points_lie_on_its_target_s_faces():
    examples = Examples.draw(batch_of(row_of_boxes(), row_of_boxes(3)), [NOTHING] * 2)
    for points, target in zip(examples.regions.points, examples.targets, strict=True):
        grown, shrunk = (target + torch.tensor([0, 0, 0, by, by, by, 0]) for by in (0.3, -0.3))
        assert (ops.points_in_boxes(points, grown[None]) == 0).all()
        assert (ops.points_in_boxes(points, shrunk[None]) == -1).all()
    assert examples.targets[:, 6].abs().max() <= np.pi / 2
    assert 0.4 < ops.box_iou_3d(at_origin(examples.regions.sizes), examples.targets).diagonal().mean() < 0.8


def test_a_proposal_does_not_match_a_box_of_another_cloud():
    boxes = row_of_boxes(1)
    examples = Examples.draw(batch_of(boxes, boxes[:0]), [NOTHING, decoded(boxes)])
    assert (examples.overlaps[:-1] > 0).all()
    assert (examples.overlaps[-1], examples.regions.counts[-1]) == (0, 0)


@pytest.mark.parametrize("boxes", [0, 3])
def test_with_no_object_or_only_ignored_ones_the_loss_is_zero_and_reaches_every_weight(boxes):
    refiner, true = BoxRefiner(3, 8), row_of_boxes(boxes)
    loss = sum(refiner.losses(batch_of(true, ignored=True), [decoded(true)]).values())
    loss.backward()
    assert loss == 0
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in refiner.parameters())


def test_it_learns_to_correct_boxes_and_to_doubt_those_around_nothing():
    refiner = BoxRefiner(3, 24)
    optimizer = torch.optim.AdamW(refiner.parameters(), 0.01)
    for step in range(150):
        optimizer.param_groups[0]["lr"] = 0.015 * (1 - step / 150)
        boxes = row_of_boxes()
        loss = sum(refiner.losses(batch_of(boxes), [decoded(boxes[:2] + torch.eye(7)[1] * 30)]).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    true = row_of_boxes(30)
    rough = torch.cat([true + torch.tensor([0.2, -0.2, 0.2, 0.3, -0.1, 0.1, 0]), true[:1] + torch.eye(7)[1] * 30])
    with torch.no_grad():
        found = refiner.eval().refine(decoded(rough), on_faces(true), 0.3)
    assert found.labels.tolist() == list(range(30))
    assert torch.equal(found.velocity, rough[:30, :2])
    assert found.scores.max() <= 0.9
    before, after = (ops.box_iou_3d(boxes, true).diagonal().mean() for boxes in (rough, found.boxes))
    assert after > before + 0.1


def test_no_box_and_no_point_give_no_box():
    assert len(BoxRefiner(3, 8).eval().refine(NOTHING, torch.zeros(0, 3), 0.0).boxes) == 0


def test_a_diverged_refiner_gives_no_box():
    refiner, boxes = BoxRefiner(3, 8).eval(), row_of_boxes(2)
    refiner.output.bias.data.fill_(torch.nan)
    assert len(refiner.refine(decoded(boxes), on_faces(boxes), 0.0).boxes) == 0
