import logging
from functools import partial

from pcdet_lite.data.loading import Loader
from pcdet_lite.io.files.notices import warn_once


def read(folder, job):
    warn_once(folder / f"{job}.bin", "all", "said of all")
    if job == 3:
        warn_once(folder / "3.bin", "one", "said of one")
    return job


def test_a_notice_shows_once_whatever_the_workers_and_epochs(tmp_path):
    log, handler = (
        logging.getLogger("pcdet_lite"),
        logging.FileHandler(tmp_path / "log"),
    )  # workers would write here too
    log.addHandler(handler)
    try:
        loader = Loader(partial(read, tmp_path), range(4), num_workers=2)
        assert [list(loader), list(loader)] == [[0, 1, 2, 3]] * 2
    finally:
        log.removeHandler(handler)
        handler.close()
    assert [line.rpartition(": ")[2] for line in (tmp_path / "log").read_text().splitlines()] == [
        "said of all",
        "said of one",
    ]
