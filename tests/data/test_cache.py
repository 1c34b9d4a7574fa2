import os

import numpy as np
import pytest

from pcdet_lite.data.cache import cached_arrays, cached_folder, fingerprint
from pcdet_lite.structures import UserError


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
    assert not list(cached_folder(tmp_path, "a", "key", lambda folder: None).iterdir())


def test_an_unusable_cache_folder_names_its_key(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"data\.cache_dir"):
        cached_arrays(tmp_path / "file", "a", "key", dict)
