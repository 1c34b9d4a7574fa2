import torch

from tests.commands import run


def test_a_network_that_no_importer_knows_is_named_by_its_parts(tmp_path):
    torch.save({"state_dict": {"stem.weight": torch.ones(2), "tail.bias": torch.ones(2)}}, ckpt := tmp_path / "a.pth")
    run("convert", f"ckpt={ckpt}", f"output={tmp_path / 'our.ckpt'}").refused("does not convert", "stem, tail")
    assert not (tmp_path / "our.ckpt").exists()


def test_the_output_is_checked_before_anything_is_read(tmp_path):
    (config := tmp_path / "my (1).yaml").write_text("mine")
    inputs = f"ckpt={tmp_path / 'missing.pth'}", f"config={config}"
    run("convert", *inputs, f"output={config}").refused("is an input", config)
    run("convert", *inputs, f"output={config}", "overwrite=true").refused("is an input", config)
    run("convert", *inputs).refused("output is not set")
    assert config.read_text() == "mine"
