import copy

import pytest
import torch

from pcdet_lite.models.muon import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1e-3
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalise(matrix[None])[0] @ right.T
    assert ((core.diagonal() - 1).abs() < 0.35).all()
    torch.testing.assert_close(core, core.diagonal().diag(), atol=1e-4, rtol=0)


def test_the_decayed_momentum_of_a_dead_unit_leaves_no_subnormal_numbers_to_multiply():
    matrix = torch.randn(1, 16, 16)
    matrix[0, :4] *= torch.tensor([1e-12, 1e-20, 1e-30, 1e-42])[:, None]
    assert not orthogonalise(matrix)[0, :4].any()


def test_hidden_weights_follow_torch_s_muon_and_the_rest_its_adamw():
    torch.manual_seed(0)
    ours = torch.nn.Linear(24, 16)
    theirs, start = copy.deepcopy(ours), ours.weight.detach().clone()
    settings = {"lr": 0.01, "weight_decay": 0.1}
    optimizers = [
        Muon(ours.parameters(), betas=(0.9, 0.99), **settings),
        torch.optim.Muon([theirs.weight], momentum=0.9, adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([theirs.bias], betas=(0.9, 0.99), **settings),
    ]
    for rows in torch.randn(3, 64, 24):
        for layer in (ours, theirs):
            layer.zero_grad()
            layer(rows).square().mean().backward()
        for optimizer in optimizers:
            optimizer.step()
        optimizers[0].load_state_dict(optimizers[0].state_dict())
    assert (ours.weight - theirs.weight).norm() < 0.05 * (ours.weight - start).norm()  # torch's rounds to bfloat16
    torch.testing.assert_close(ours.bias, theirs.bias, atol=1e-4, rtol=0)
