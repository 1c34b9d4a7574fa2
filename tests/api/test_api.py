import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from pcdet_lite import UserError, api
from tests.commands import CONF, FEW_FRAMES, TINY, run

FEW = {"data.train_frames": 4, "data.val_frames": 1}


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def test_train_gives_the_command_s_weights_twice_in_a_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("train", *TINY, *FEW_FRAMES, "run_dir=typed").succeeded()
    results = [api.train("tiny_3dssd", overrides=FEW, config_dir=CONF, logger="csv") for _ in range(2)]
    assert results[0].run_dir != results[1].run_dir
    for result in results:
        assert result.scores == json.loads((tmp_path / "typed/metrics.json").read_text())
        torch.testing.assert_close(
            weights(result.best_checkpoint), weights("typed/checkpoints/best.ckpt"), rtol=0, atol=0
        )


def test_evaluate_predict_and_check_return_what_they_write(trained, tmp_path):
    scored = api.evaluate(trained.ckpt, run_dir=tmp_path / "scored (é=1)")
    assert scored.scores == json.loads((trained.folder / "metrics.json").read_text())

    found = api.predict(trained.ckpt, trained.root / "testing/velodyne", tmp_path / "found")
    assert found.files == sorted((tmp_path / "found").iterdir())
    names = np.concatenate([np.loadtxt(path, str, ndmin=2)[:, 7] for path in found.files])
    assert found.counts == dict(zip(*np.unique(names, return_counts=True), strict=True))

    checked = api.check("kitti", overrides={"data": {"root": trained.root}}, run_dir=tmp_path / "checked")
    assert list((checked.run_dir / "pictures").iterdir())


@pytest.mark.parametrize(
    ("keys", "word"),
    [({"model": "nothing"}, "3dssd_small"), ({"data": "kitti"}, "data.root"), ({"sed": 1}, "seed"),
     ({"overrides": {"trainer.max_epoch": 1}}, "trainer.max_epochs")],
)  # fmt: skip
def test_a_mistake_raises_a_user_error_that_names_it(keys, word, tmp_path):
    with pytest.raises(UserError, match=word):
        api.train(run_dir=tmp_path, **keys)


def test_every_subpackage_is_an_attribute_after_a_bare_import():
    program = "import pcdet_lite as p; p.structures.Scene, p.api.train, p.nn.CenterHead; assert not hasattr(p, 'none')"
    subprocess.run([sys.executable, "-c", program], check=True)
