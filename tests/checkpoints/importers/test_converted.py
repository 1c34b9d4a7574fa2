import json

import pytest
import torch

import pcdet_lite
from pcdet_lite.checkpoints.importers.converted import Converted, write_checkpoint
from pcdet_lite.checkpoints.importers.weights import PeerWeights
from pcdet_lite.checkpoints.load import read_checkpoint
from pcdet_lite.structures import UserError
from tests.commands import run


@pytest.fixture
def converted(trained, tmp_path):
    """A trained model, passed off as a peer's."""
    checkpoint = read_checkpoint(trained.ckpt)
    torch.save({f"their.{name}": tensor for name, tensor in checkpoint.weights.items()}, tmp_path / "peer.pth")
    weights = PeerWeights(tmp_path / "peer.pth")
    for name in checkpoint.weights:
        weights.copy(name, f"their.{name}")
    return Converted("a peer", checkpoint.model_settings, checkpoint.spec, weights)


def test_a_converted_checkpoint_loads_and_scores_as_its_source(converted, trained, tmp_path):
    write_checkpoint(converted, path := tmp_path / "new" / "our.ckpt")
    torch.testing.assert_close(pcdet_lite.load(path).state_dict(), pcdet_lite.load(trained.ckpt).state_dict())
    run("evaluate", f"ckpt={path}", "data=kitti", f"data.root={trained.root}", f"run_dir={tmp_path / 'e'}").succeeded()
    ours, theirs = (json.loads((folder / "metrics.json").read_text()) for folder in (tmp_path / "e", trained.folder))
    assert ours["val/mAP"] == pytest.approx(theirs["val/mAP"])


def test_a_shape_that_does_not_fit_names_the_peers_tensor(converted, tmp_path):
    converted.model_settings["shift_width"] += 1
    with pytest.raises(UserError, match=r"does not match.*their\.candidates\.shift\.0\.weight"):
        write_checkpoint(converted, tmp_path / "our.ckpt")
    assert not (tmp_path / "our.ckpt").exists()


def test_no_file_is_replaced_unasked_and_the_peers_never(converted, tmp_path):
    (path := tmp_path / "our.ckpt").write_text("mine")
    with pytest.raises(UserError, match="overwrite=true"):
        write_checkpoint(converted, path)
    assert path.read_text() == "mine"
    write_checkpoint(converted, path, overwrite=True)
    assert read_checkpoint(path).spec == converted.spec
    with pytest.raises(UserError, match="is an input"):
        write_checkpoint(converted, converted.weights.path, overwrite=True)
