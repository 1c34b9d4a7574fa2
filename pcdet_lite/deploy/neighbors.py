"""Sampling, grouping and suppression in a graph, for one cloud."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite.deploy import loops
from pcdet_lite.deploy.blocks import in_blocks, joined
from pcdet_lite.ops import reference

QUERY_BLOCK, STRIPS = 64, 8  # centres are searched in blocks, which lie side by side in strips along y
FAR = 1e18  # its square fits in float32


def farthest_point_sample(
    xyz: Tensor, count: int, *, offsets: Tensor | None = None, features: Tensor | None = None
) -> Tensor:
    """`ops.farthest_point_sample`."""
    picks = loops.farthest_points((xyz if features is None else torch.cat([xyz, features], dim=1)).T, count)
    # Once the distinct points are used up, their duplicates follow in order.
    is_taken = picks.new_zeros(xyz.shape[0]).scatter(0, picks, torch.ones_like(picks))
    others, steps = F.pad((is_taken == 0).nonzero()[:, 0], (0, count), value=-1), torch.arange(count) - is_taken.sum()
    return picks.where(steps < 0, others.gather(0, steps.clamp(min=0)))[None]


def ball_query(
    xyz: Tensor,
    centers: Tensor,
    radius: float,
    max_neighbors: int,
    *,
    offsets: Tensor | None = None,
    center_offsets: Tensor | None = None,
    min_radius: float = 0.0,
    nearest: bool = False,
) -> Tensor:
    """`ops.ball_query`."""
    count, rows = centers.shape[0], torch.arange(centers.shape[0])
    x_rank, y_rank = (rows.scatter(0, centers[:, axis].argsort(), rows) for axis in (0, 1))
    order = (x_rank * STRIPS // count * count + y_rank).argsort()
    blocks = in_blocks(centers.index_select(0, order), QUERY_BLOCK).transpose(1, 2)
    columns, shell = F.pad(xyz.T, (0, max_neighbors), value=FAR), xyz.new_tensor([min_radius**2, radius**2])
    neighbors = loops.search_blocks(columns, blocks, shell, 1.01 * radius, max_neighbors, nearest)
    return joined(neighbors, count).index_select(0, rows.scatter(0, order, rows))


def box_query(
    xyz: Tensor, boxes: Tensor, max_points: int, *, offsets: Tensor | None = None, box_offsets: Tensor | None = None
) -> Tensor:
    """`ops.box_query`."""
    # A last pair, which does not count, spares the graph a tensor with no rows.
    pairs = loops.touching_circles(_circles(boxes), F.pad(xyz.T[:2], (0, 0, 0, 1)))
    box, point = F.pad(pairs, (0, 1)).unbind()
    inside = reference.holds(boxes.index_select(0, box), xyz.index_select(0, point))
    inside = inside.long() * F.pad(torch.ones_like(pairs[0]), (0, 1))
    counts = box.new_zeros(boxes.shape[0]).index_add(0, box, inside)
    rank = inside.cumsum(0) - 1 - (counts.cumsum(0) - counts).gather(0, box)
    place = rank.where((inside > 0) & (rank < max_points), max_points) + box * (max_points + 1)
    members = box.new_full([boxes.shape[0] * (max_points + 1)], -1).scatter(0, place, point)
    return members.view(boxes.shape[0], max_points + 1)[:, :max_points]


def segment_max(values: Tensor, offsets: Tensor) -> Tensor:
    """`ops.segment_max`, with every run padded to the longest."""
    starts, lengths = offsets[:-1, None], (offsets[1:] - offsets[:-1])[:, None]
    longest = lengths.max().clamp(min=1).item()
    torch._check(longest >= 1)
    rows = (starts + torch.arange(longest).minimum(lengths - 1)).where(lengths > 0, -1)
    return reference.gather_rows(values, rows).amax(1)


def overlapping_pairs(a: Tensor, b: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """`nn.nms.overlapping_pairs`."""
    rows, columns = loops.touching_circles(_circles(a), _circles(b)).unbind()
    return _above(a, b, rows, columns, threshold)


def nms_bev(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """`ops.nms_bev`."""
    order = scores.argsort(descending=True, stable=True)
    boxes = boxes.index_select(0, order)
    better, worse = loops.touching_circles(*[_circles(boxes)] * 2).unbind()
    ranked = (better < worse).nonzero()[:, 0]
    return greedy_survivors(order, *_above(boxes, boxes, better.gather(0, ranked), worse.gather(0, ranked), threshold))


def greedy_survivors(order: Tensor, better: Tensor, worse: Tensor) -> Tensor:
    """`nn.nms.greedy_survivors`."""
    return order.gather(0, loops.greedy_survivors(order >= 0, better, worse).nonzero()[:, 0])


def _circles(boxes: Tensor) -> Tensor:
    """[M, 7] -> [3, M] the x, y and radius of the circle around each footprint."""
    return torch.stack([boxes[:, 0], boxes[:, 1], (boxes[:, 3].square() + boxes[:, 4].square()).sqrt() / 2])


def _above(a: Tensor, b: Tensor, of_a: Tensor, of_b: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """Those of the pairs whose IoU is above the threshold."""
    # A last pair of empty boxes, whose IoU is 0, spares the graph a tensor with no rows.
    a, b = (F.pad(boxes.index_select(0, rows), (0, 0, 0, 1)) for boxes, rows in ((a, of_a), (b, of_b)))
    above = (reference.paired_iou(a, b) > threshold).nonzero()[:, 0]
    return of_a.gather(0, above), of_b.gather(0, above)
