import pytest

from pcdet_lite.data.settings import Splits
from pcdet_lite.data.splits import resolve_splits
from pcdet_lite.structures import UserError
from tests.scenes import InMemory, street


def drives(sequences=("00", "01", "08"), length=4):
    dataset = InMemory([street(f"{name}/{i:02}", ground=1) for name in sequences for i in range(length)], val=0)
    dataset.sequence = lambda frame: frame.split("/")[0]
    return dataset


@pytest.mark.parametrize("entry", ["08", 8, "08/*", ["08/00", "08/0[1-3]"]])
def test_a_split_is_named_by_sequence_glob_or_frame(entry):
    splits = resolve_splits(drives(), Splits(val=entry))
    assert splits["val"] == ["08/00", "08/01", "08/02", "08/03"]
    assert len(splits["train"]) == 8


def test_a_split_is_read_from_a_list_file(tmp_path):
    (tmp_path / "my val.txt").write_bytes(b"01/02\r\n\r\n00/01\r\n")
    assert resolve_splits(drives(), Splits(val=str(tmp_path / "my val.txt")))["val"] == ["01/02", "00/01"]


def test_a_stated_train_split_takes_its_frames_out_of_the_dataset_s_own_val_split():
    dataset = drives()
    dataset.val = 4
    assert resolve_splits(dataset, Splits(train=["00", "08/00"]))["val"] == ["08/01", "08/02", "08/03"]


def test_a_missing_val_split_is_a_whole_sequence(caplog):
    with caplog.at_level("INFO", "pcdet_lite"):
        splits = resolve_splits(drives(), Splits())
    assert {frame[:2] for frame in splits["val"]} == {"08"}
    assert {frame[:2] for frame in splits["train"]} == {"00", "01"}
    assert "holding out the last 4 of 12" in caplog.text


def test_within_one_recording_the_last_fifth_is_held_out():
    splits = resolve_splits(drives(["a"], 10), Splits())
    assert (splits["train"], splits["val"]) == ([f"a/0{i}" for i in range(8)], ["a/08", "a/09"])


def test_an_entry_that_matches_nothing_is_named():
    with pytest.raises(UserError, match=r"data\.splits\.train names '09'"):
        resolve_splits(drives(), Splits(train="09"))
