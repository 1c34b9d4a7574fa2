import re

import pytest
import torch

from pcdet_lite.api.check_install import check_install
from pcdet_lite.ops.backend import dispatch
from pcdet_lite.ops.self_tests import SELF_TESTS
from pcdet_lite.structures import UserError


def test_every_op_passes_on_every_set_of_kernels(device, capsys):
    check_install()
    printed = capsys.readouterr().out
    assert re.search(rf"torch +{re.escape(torch.__version__.split('+')[0])}", printed)
    assert "vector instructions" in printed
    assert all(re.search(f"{op} +ok", printed) for op in SELF_TESTS)


def test_a_wrong_kernel_is_named(monkeypatch, capsys):
    monkeypatch.setattr(dispatch.native, "box_iou", lambda a, b, solid, iou, threads: iou.fill(0))
    with pytest.raises(UserError, match=r"here:\n  box IoU on cpu: .*Mismatched.*\nReinstall"):
        check_install()
    assert re.search("box IoU +FAILED", capsys.readouterr().out)


def test_a_driver_that_torch_cannot_use_is_pointed_out(monkeypatch, capsys):
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    check_install()
    assert "this torch sees no GPU" in capsys.readouterr().out
