"""From a scan's points to a batch, in a graph: the steps of `processing`, which `predict` takes in NumPy."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite.deploy.cells import voxels_between
from pcdet_lite.deploy.loops import shuffle_draws
from pcdet_lite.processing.model_input import EVALUATION_SEED
from pcdet_lite.processing.pack import padded_extent
from pcdet_lite.processing.recentre import CENTRE_SAMPLE, GROUND_PERCENTILE
from pcdet_lite.structures import Batch, DataSpec, InputSpec

MAX_SHUFFLED = 2**18  # points. The graph holds 6 bytes of random numbers for each; a larger cloud is thinned first.
POINTER_JUMPS = 7  # follow a chain of 128 swaps, where the longest has about 35


def to_batch(points: Tensor, data: DataSpec, input_spec: InputSpec) -> tuple[Batch, Tensor, Tensor]:
    """One cloud as the model takes it.

    Args:
        points: [N, 3 + F] float32: xyz, then the model's features, unscaled.
        data: The model's range and scaling.
        input_spec: What the model needs of a cloud.

    Returns:
        The batch, [3] float64 where its origin lies in the input, and whether any point is in range. If none is, the
        batch holds one in the middle of the range, so that no layer is empty.
    """
    others, largest = len(data.features), torch.finfo(torch.float32).max
    origin, is_usable = torch.zeros(3, dtype=torch.float64), torch.tensor(True)
    x, y, z = points.T[:3].unbind()
    points = points.where(((x != 0) | (y != 0) | (z != 0))[:, None], torch.nan)  # a missed return
    if data.recentre:
        points, is_usable = _crop(points, [-largest] * (3 + others), [largest] * (3 + others))
        origin = _cloud_centre(points[:, :3])
        points = (points.double() - F.pad(origin, (0, others))).float()
    low, high = np.clip(input_spec.crop_range(data.view), -largest, largest).reshape(2, 3).tolist()
    points, is_seen = _crop(points, [*low, *[-largest] * others], [*high, *[largest] * others])

    if input_spec.num_points is not None:
        points, order = _shuffled(points)
        points = points.index_select(0, order.gather(0, torch.arange(input_spec.num_points) % (order.max() + 1)))
    points = _to_model_frame(points, data)
    if input_spec.cell_size is not None:
        points = _subsample(points, input_spec.cell_size, data.extent)
    if input_spec.max_points is not None:
        points, order = _shuffled(points)
        points = points.index_select(0, order[: input_spec.max_points].sort().values)

    none = torch.zeros(0, dtype=torch.int64)
    batch = Batch(
        points=points,
        offsets=torch.arange(2) * points.shape[0],
        boxes=torch.zeros(0, 7),
        box_labels=none,
        box_ignore=none > 0,
        box_velocity=torch.zeros(0, 2),
        box_offsets=torch.zeros(2, dtype=torch.int64),
        point_labels=None,
        extent=padded_extent(data.extent, input_spec.grid_multiple),
        frame_ids=("The input",),
        origins=np.zeros((1, 3)),
    )
    return batch, origin + origin.new_tensor([0, 0, data.ground_height]), is_usable & is_seen


def _crop(points: Tensor, low: list[float], high: list[float]) -> tuple[Tensor, Tensor]:
    """The rows within [low, high) in every column, or else one in the middle, and whether there were any."""
    bounds = points.new_tensor([low, high])
    points = torch.cat([points, (bounds[:1] + bounds[1:]) / 2])
    first, *rest = ((bounds[0, :, None] <= points.T) & (bounds[1, :, None] > points.T)).unbind()
    for column in rest:
        first = first & column
    rows = first.nonzero()[:, 0]  # the appended row is the last of these
    is_any = rows.min() < points.shape[0] - 1
    rows = rows.gather(0, ((rows < points.shape[0] - 1) | ~is_any).nonzero()[:, 0])
    torch._check(rows.shape[0] >= 1)
    return points.index_select(0, rows), is_any


def _thinned(rows: Tensor, most: int) -> Tensor:
    """`rows[::step]`, with the least step that leaves at most `most`."""
    indices = torch.arange(rows.shape[0])
    kept = (indices % (indices.max() // most + 1) == 0).nonzero()[:, 0]
    torch._check(kept.shape[0] >= 1)
    return rows.index_select(0, kept)


def _cloud_centre(xyz: Tensor) -> Tensor:
    ranked = _thinned(xyz, CENTRE_SAMPLE).T.sort(dim=1).values.double()
    place = ranked.new_tensor([[50], [50], [GROUND_PERCENTILE]]) / 100 * (ranked.shape[1] - 1)
    below, above = ranked.gather(1, place.floor().long()), ranked.gather(1, place.ceil().long())
    return (below + (above - below) * (place - place.floor()))[:, 0]


def _to_model_frame(points: Tensor, data: DataSpec) -> Tensor:
    xyz, features = points.T[:3], points.T[3:]
    xyz = (xyz - xyz.new_tensor([[0], [0], [data.ground_height]])) / data.length_scale
    if not data.features:
        return xyz.T
    mean, spread = torch.tensor(data.feature_scaling, dtype=torch.float64).T[:, :, None]
    return torch.cat([xyz, ((features.double() - mean) / spread).float()]).T


def _subsample(points: Tensor, cell: float, extent: tuple[float, ...]) -> Tensor:
    # The grid starts where `processing.subsample`'s does, so that a point on a cell's face rounds the same way.
    side = torch.tensor([cell], dtype=torch.float64)  # the exporter would round a Python number to float32
    low = (((points.T[:3].amin(1).double() / side).floor() - 1) * side).float()
    cells = [int((high - start) / cell) + 4 for start, high in zip(extent[:3], extent[3:], strict=True)]
    means = voxels_between(points, low, low + torch.inf, torch.full([3], cell), cells).mean(points)
    torch._check(means.shape[0] >= 1)
    return means


def _shuffled(points: Tensor) -> tuple[Tensor, Tensor]:
    """The points, thinned to `MAX_SHUFFLED`, and the permutation of them that `predict` draws.

    NumPy swaps each position, from the last down, with a drawn one that is not above it. To find what each position
    ends up with, follow those swaps backwards.
    """
    points = _thinned(points, MAX_SHUFFLED)
    stream = np.random.default_rng(EVALUATION_SEED).integers(2**32, size=MAX_SHUFFLED * 3 // 2, dtype=np.uint32)
    positions, never = torch.arange(points.shape[0]), 2 * MAX_SHUFFLED
    drawn = shuffle_draws(positions, torch.from_numpy((stream % MAX_SHUFFLED).astype(np.int32)), MAX_SHUFFLED)

    # Before its own swap, a position holds what the last higher one that drew it held before its swap.
    higher = positions.where(drawn < positions, never)
    giver = torch.full_like(positions, never).scatter_reduce(0, drawn, higher, "amin")
    held = giver.where(giver < never, positions)
    for _ in range(POINTER_JUMPS):
        held = held.gather(0, held)
    # The swap gives it what the next higher position that drew the same one left there, or else that one's own.
    ranked, order = drawn.sort(stable=True)
    shares = ranked == F.pad(ranked, (0, 1), value=-1)[1:]
    return points, positions.scatter(0, order, held.gather(0, order.roll(-1)).where(shares, ranked))
