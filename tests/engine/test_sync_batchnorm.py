import copy

import torch
import torch.distributed as dist

from pcdet_lite.engine.sync_batchnorm import SyncBatchNorm
from pcdet_lite.nn.backbones.bev import SafeBatchNorm2d
from pcdet_lite.nn.layers.mlp import SafeBatchNorm1d
from tests.processes import FORKS, PATIENCE

# The layer, each rank's rows, and the shape of a row.
CASES = [(SafeBatchNorm1d, rows, (3,)) for rows in [(5, 2), (4, 0), (0, 3), (1, 1), (1, 0), (0, 0)]] + [
    (SafeBatchNorm2d, (2, 1), (3, 4, 5))
]


def compare_with_one_process(rank, meeting):
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    for layer, counts, shape in CASES:
        torch.manual_seed(0)
        values, weights = 100 + torch.randn(sum(counts), *shape), torch.randn(sum(counts), *shape)
        whole = layer(3)
        whole.weight.data, whole.bias.data = torch.randn(2, 3)
        synced = SyncBatchNorm().apply(copy.deepcopy(whole))
        mine = values.split(counts)[rank].clone().requires_grad_()
        values = values.double().requires_grad_()
        expected, got = whole.double()(values), synced(mine)
        (expected * weights).sum().backward()
        (got * weights.split(counts)[rank]).sum().backward()
        dist.all_reduce(synced.weight.grad)
        torch.testing.assert_close(
            [got, mine.grad, synced.weight.grad, synced.state_dict(), synced.eval()(mine)],
            [
                expected.split(counts)[rank],
                values.grad.split(counts)[rank],
                whole.weight.grad,
                whole.state_dict(),
                whole.eval()(mine.double()),
            ],
            rtol=1e-4,
            atol=1e-4,
            check_dtype=False,
        )


def test_two_ranks_normalise_as_one_process_would_with_all_their_rows(tmp_path):
    ranks = [
        FORKS.Process(target=compare_with_one_process, args=(rank, tmp_path / "meeting"), daemon=True)
        for rank in range(2)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(PATIENCE)
    assert [rank.exitcode for rank in ranks] == [0, 0]
