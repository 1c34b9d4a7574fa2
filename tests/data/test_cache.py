import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from filelock import FileLock

from pcdet_lite.data import Dataset, DetectionDataModule
from pcdet_lite.data.cache import cached_arrays, cached_folder, fingerprint
from pcdet_lite.structures import UserError
from tests.scenes import InMemory, street, streets


def test_the_key_follows_a_file_s_size_and_time_and_the_settings(tmp_path):
    path = tmp_path / "scan.bin"
    path.write_bytes(b"1234")
    os.utime(path, (1, 1))
    keys = [fingerprint([path], "a"), fingerprint([path], "b")]
    assert fingerprint([path], "a") == keys[0]
    os.utime(path, (2, 2))
    keys.append(fingerprint([path], "a"))
    path.write_bytes(b"12345")
    os.utime(path, (2, 2))
    assert len({*keys, fingerprint([path], "a")}) == 4


def test_a_second_use_builds_nothing(tmp_path):
    cached_arrays(tmp_path, "a", "key", lambda: {"names": np.array(["Car", "Fußgänger"]), "none": np.zeros((0, 7))})
    again = cached_arrays(tmp_path, "a", "key", pytest.fail)
    assert again["names"].tolist() == ["Car", "Fußgänger"]
    assert again["none"].shape == (0, 7)


def test_a_failed_build_leaves_nothing_to_be_mistaken_for_a_result(tmp_path):
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder(tmp_path, "a", "key", fail)
    assert not (cached_folder(tmp_path, "a", "key", lambda folder: None) / "half").exists()


def test_an_unusable_cache_folder_names_its_key(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"data\.cache_dir"):
        cached_arrays(tmp_path / "file", "a", "key", dict)


def overwrite_the_middle(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 :] = bytes(byte ^ 0xFF for byte in content[len(content) // 2 :])
    path.write_bytes(content)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "overwritten": overwrite_the_middle,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_each_damaged_cache_is_rebuilt_with_one_line_and_gives_the_same_batches(tmp_path, caplog, damage):
    dataset = InMemory(streets(4))

    def batches():
        datamodule = DetectionDataModule(dataset, chips=True, num_workers=0, cache_dir=str(tmp_path))
        return torch.cat([batch.points for batch in datamodule.train_dataloader()])

    expected = batches()
    folders = sorted(path for path in tmp_path.iterdir() if path.is_dir())
    assert [folder.name.split("-")[0] for folder in folders] == ["objects", "survey", "windows"]
    for files in (["points.f32", "xyz.f32", "sample_xyz.npy"], ["manifest.json"], ["*"]):
        for path in [path for name in files for path in tmp_path.glob(f"*/{name}")]:
            DAMAGE[damage](path)
        caplog.clear()
        assert torch.equal(batches(), expected)
        said = sorted(message for message in caplog.messages if "cache" in message)
        assert said == [f"The cache {folder} is damaged. Building it again." for folder in folders]


def test_a_cache_copied_with_new_times_is_still_used(tmp_path):
    cached_arrays(tmp_path / "first", "a", "key", lambda: {"values": np.arange(5)})
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    os.utime(tmp_path / "second/a-key/values.npy", (1, 1))
    assert cached_arrays(tmp_path / "second", "a", "key", pytest.fail)["values"].tolist() == [0, 1, 2, 3, 4]


def test_a_killed_job_s_folder_goes_but_not_a_running_job_s_or_the_user_s(tmp_path):
    killed, running = (tmp_path / f"survey-{fingerprint([], job)}.partial" for job in range(2))
    for folder in (killed, running, tmp_path / "my-download.partial"):
        folder.mkdir()
        (folder / "half").touch()
    with FileLock(running.with_suffix(".lock")):
        cached_arrays(tmp_path, "a", "key", dict)
    assert {path.name for path in tmp_path.glob("*.partial")} == {running.name, "my-download.partial"}


class Anything(Dataset):
    frames = read = files = lambda *_: []

    def __init__(self, *args, **kwargs):
        pass


@pytest.mark.parametrize(
    "holder",
    [
        lambda xyz: xyz,
        lambda xyz: xyz[::-1, :2],
        lambda xyz: torch.from_numpy(xyz),
        lambda xyz: {"a": [xyz]},
        lambda xyz: np.array([xyz, None], object),
        lambda xyz: [replace(street("a"), xyz=xyz)],
    ],
)
def test_datasets_in_memory_that_differ_in_one_value_get_different_keys(holder):
    xyz = np.zeros((5000, 3))
    other = xyz.copy()
    other[2500, 1] = 1e-12
    first, same, second = (Anything(clouds=holder(cloud)).cache_key([]) for cloud in (xyz, xyz.copy(), other))
    assert first == same != second
