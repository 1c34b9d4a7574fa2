from fractions import Fraction

import numpy as np
import pytest
import torch
from torch import nn

from pcdet_lite.checkpoints.importers.weights import PeerWeights
from pcdet_lite.structures import UserError


def saved(path, content, **options):
    torch.save(content, path / "peer.pth", **options)
    return path / "peer.pth"


@pytest.mark.parametrize("zipped", [True, False])
def test_numpy_values_beside_the_weights_do_not_stop_the_loading(tmp_path, zipped):
    optimizer = {"lr": np.float64(0.1), "log": np.arange(3), "state": [torch.ones(2)]}
    content = {"model_state": {"module.a": torch.ones(2).half()}, "optimizer_state": optimizer, "epoch": 3}
    weights = PeerWeights(saved(tmp_path, content, _use_new_zipfile_serialization=zipped))
    torch.testing.assert_close(weights.take("a"), torch.ones(2))
    assert list(weights.left_out) == ["optimizer_state"]


def test_any_other_pickled_type_is_named_and_refused(tmp_path):
    with pytest.raises(UserError, match=r"pickled fractions\.Fraction"):
        PeerWeights(saved(tmp_path, {"state_dict": {"a": torch.ones(2)}, "meta": Fraction(1, 2)}))


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_cut_file_is_refused(tmp_path, zipped, share):
    path = saved(tmp_path, {"a": torch.ones(5000)}, _use_new_zipfile_serialization=zipped)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match="cut short"):
        PeerWeights(path)


def test_every_tensor_is_used_or_left_out_with_a_reason(tmp_path):
    weights = PeerWeights(saved(tmp_path, dict.fromkeys(["a", "b.step", "c"], torch.ones(2))))
    weights.copy("ours", "a")
    weights.leave_out("b.*", "a counter")
    with pytest.raises(UserError, match="holds c, for which"):
        weights.check_all_used()
    weights.take("c")
    weights.check_all_used()
    assert weights.left_out == {"b.step": "a counter"}


def test_a_tensor_that_is_missing_misshapen_or_not_finite_is_named(tmp_path):
    weights = PeerWeights(saved(tmp_path, {"a": torch.ones(5), "b": torch.tensor([torch.nan])}))
    with pytest.raises(UserError, match="calls for c"):
        weights.copy("ours", "c")
    with pytest.raises(UserError, match=r"a has shape \[5\]"):
        weights.copy("ours", "a", lambda tensor: tensor.view(2, -1))
    with pytest.raises(UserError, match=r"b in .* NaN"):
        weights.copy("ours", "b")


def test_a_bias_and_another_eps_fold_into_a_norm(tmp_path):
    theirs, ours = nn.BatchNorm1d(4, eps=0.3).eval(), nn.ModuleDict({"norm": nn.BatchNorm1d(4, eps=0.1)}).eval()
    state = {f"bn.{name}": t.uniform_(0.5, 2) if t.ndim else t for name, t in theirs.state_dict().items()}
    rows, bias = torch.randn(3, 4), torch.randn(4)
    weights = PeerWeights(saved(tmp_path, state | {"conv.bias": bias}))
    weights.copy_norm("norm", "bn", bias="conv.bias", extra_eps=0.2)
    weights.check_all_used()
    ours.load_state_dict(weights.converted)
    torch.testing.assert_close(ours["norm"](rows), theirs(rows + bias))
