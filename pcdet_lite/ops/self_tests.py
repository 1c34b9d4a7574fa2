"""A small job for each op, beside its twin in `reference` on the CPU. `python -m pcdet_lite.check` runs them.

Inputs are small whole numbers, so that both sides are exact and cannot differ over a tie.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from pcdet_lite import ops
from pcdet_lite.ops import reference
from pcdet_lite.ops.cpu_fast.dense_conv import dense_conv
from pcdet_lite.ops.cpu_fast.linear_max import LinearMax
from pcdet_lite.ops.kernel_points import closest_neighbors, kernel_sums
from pcdet_lite.ops.neighbor_max import neighbor_max
from pcdet_lite.ops.sparse_conv import sparse_conv
from pcdet_lite.ops.sparse_table import ConvGeometry, neighbor_table

Pairs = list[tuple[Tensor, Tensor]]  # what the op gave, and what it should have

POINTS = 300
TURN = 0.5  # radians, by which the boxes and their points are turned


def _numbers(*shape: int, below: int = 12) -> Tensor:
    return torch.randint(below, shape, generator=torch.Generator().manual_seed(math.prod(shape))).float()


def _distinct(rows: int, columns: int) -> Tensor:
    return _numbers(rows, columns).argsort(dim=0).float()


def _turned(rows: Tensor) -> Tensor:
    turned = rows.clone()
    turned[:, 0] = rows[:, 0] * math.cos(TURN) - rows[:, 1] * math.sin(TURN)
    turned[:, 1] = rows[:, 0] * math.sin(TURN) + rows[:, 1] * math.cos(TURN)
    turned[:, 6:] = TURN
    return turned


def _boxes() -> Tensor:
    # Odd sides put no point on a face.
    return _turned(torch.cat([_numbers(60, 3), _numbers(60, 4, below=4) * 2 + 1], dim=1))


def _with_gradients(op: Callable[..., Tensor], plain: Callable[..., Tensor], device: str, *inputs: Tensor) -> Pairs:
    def run(function: Callable[..., Tensor], where: str) -> list[Tensor]:
        leaves = [tensor.detach().to(where).requires_grad_() for tensor in inputs]
        result = function(*leaves)
        return [result, *torch.autograd.grad(result, leaves, _numbers(*result.shape).to(where))]

    return list(zip(run(op, device), run(plain, "cpu"), strict=True))


def _sampling(device: str) -> Pairs:
    pairs = []
    for points in (_numbers(POINTS, 3), _numbers(POINTS, 12)):
        xyz, features = points.to(device).tensor_split([3], dim=1)
        expected = reference.farthest_point_sample(points, 20, [0, POINTS])
        pairs.append((ops.farthest_point_sample(xyz, 20, features=features), expected))
    return pairs


def _ball_query(device: str) -> Pairs:
    xyz, pairs = _numbers(POINTS, 3), []
    for nearest in (False, True):
        expected = reference.ball_query(xyz, xyz[:40], 2.5, 8, [0, POINTS], [0, 40], nearest=nearest)
        pairs.append((ops.ball_query(xyz.to(device), xyz[:40].to(device), 2.5, 8, nearest=nearest), expected))
    return pairs


def _box_iou(device: str) -> Pairs:
    boxes = _boxes()
    return [
        (iou(boxes.to(device), boxes.to(device)), reference.box_iou(boxes, boxes, solid).float())
        for iou, solid in ((ops.box_iou_bev, False), (ops.box_iou_3d, True))
    ]


def _nms(device: str) -> Pairs:
    boxes, scores = _boxes(), -torch.arange(60)
    return [(ops.nms_bev(boxes.to(device), scores, 0.123), reference.nms_bev(boxes, scores, 0.123))]


def _points_in_boxes(device: str) -> Pairs:
    xyz, boxes = _turned(_numbers(POINTS, 3)), _boxes()
    expected = reference.points_in_boxes(xyz, boxes, [0, POINTS], [0, 60])
    members = reference.box_query(xyz, boxes, 8, [0, POINTS], [0, 60])
    xyz, boxes = xyz.to(device), boxes.to(device)
    return [(ops.points_in_boxes(xyz, boxes), expected), (ops.box_query(xyz, boxes, 8), members)]


def _voxelize(device: str) -> Pairs:
    xyz, values, grid = _numbers(POINTS, 3), _distinct(POINTS, 5), ((4, 4, 4), (0, 0, 0, 12, 12, 12))
    voxels, (members, _, _) = ops.voxelize(xyz.to(device), *grid), reference.voxelize(xyz, *grid, [0, POINTS])

    def pooled(reduce: Callable[..., Tensor]) -> Callable[[Tensor], Tensor]:
        return lambda values: torch.stack([reduce(values[rows], 0) for rows in members.values()])

    return [
        (voxels.coords, torch.tensor([*members])),
        *_with_gradients(voxels.mean, pooled(torch.mean), device, values),
        *_with_gradients(voxels.max, pooled(torch.amax), device, values),
    ]


def _segment_max(device: str) -> Pairs:
    offsets, values = torch.arange(0, POINTS + 1, 5), _distinct(POINTS, 20)
    pairs = _with_gradients(lambda v: ops.segment_max(v, offsets), lambda v: v.view(-1, 5, 20).amax(1), device, values)
    if device == "cpu":  # where alone it can be fused with a linear layer
        fused, plain = (
            lambda rows, weight: LinearMax.apply(rows, weight, offsets)[0],
            lambda rows, weight: (rows @ weight.T).view(-1, 5, 8).max(1).values,
        )
        pairs += _with_gradients(fused, plain, device, values, _numbers(8, 20))
    return pairs


def _neighbor_max(device: str) -> Pairs:
    table, values = _distinct(POINTS, 40)[:6].T.long(), _distinct(POINTS, 20)
    ours, plain = partial(neighbor_max, neighbors=table.to(device)), partial(reference.neighbor_max, neighbors=table)
    return _with_gradients(ours, plain, device, values)


def _kernel_points(device: str) -> Pairs:
    xyz, table, points = _numbers(POINTS, 3), _distinct(POINTS, 40)[:6].T.long(), _numbers(1, 15, 3) - 6
    geometry = xyz, xyz[:40], table, points
    on_device = xyz.to(device), xyz[:40].to(device), table.to(device), points.to(device)
    ours, plain = partial(kernel_sums, *on_device, 8), partial(reference.kernel_sums, *geometry, 8)
    sums = _with_gradients(ours, plain, device, _numbers(POINTS, 20))
    return [*sums, (closest_neighbors(*on_device), reference.closest_neighbors(*geometry))]


def _sparse_conv(device: str, stride: int) -> Pairs:
    keys = _numbers(7**3, below=4).eq(0).nonzero()[:, 0]
    table = neighbor_table(keys.to(device), (7, 7, 7), ConvGeometry(stride=(stride, stride, stride)))

    def dense(features: Tensor, weight: Tensor) -> Tensor:
        grid = features.new_zeros(7**3, 4).index_copy(0, keys, features).T.reshape(4, 7, 7, 7)
        return torch.conv3d(grid, weight.movedim(4, 1), stride=stride, padding=1).flatten(1).T[table.keys.cpu()]

    inputs = _numbers(len(keys), 4), _numbers(16, 3, 3, 3, 4)
    return _with_gradients(lambda features, weight: sparse_conv(features, weight, table), dense, device, *inputs)


def _dense_conv(device: str, stride: int) -> Pairs:
    inputs = _numbers(2, 16, 7, 9) + 1, _numbers(16, 16, 3, 3) + 1
    ours, plain = (partial(conv, stride=stride, padding=1) for conv in (dense_conv, torch.conv2d))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return _with_gradients(ours, plain, device, *inputs)


SELF_TESTS: dict[str, Callable[[str], Pairs]] = {
    "farthest point sampling": _sampling,
    "ball query": _ball_query,
    "box IoU": _box_iou,
    "NMS": _nms,
    "points in boxes": _points_in_boxes,
    "voxelization": _voxelize,
    "segment maximum": _segment_max,
    "neighbour maximum": _neighbor_max,
    "kernel points": _kernel_points,
    "sparse convolution": lambda device: _sparse_conv(device, 1) + _sparse_conv(device, 2),
    "dense convolution": lambda device: _dense_conv(device, 1) + _dense_conv(device, 2),
}
