"""Which frames train, validate and test."""

import fnmatch
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.settings import Splits
from pcdet_lite.io.frame_list import read_frame_list
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.2


def resolve_splits(dataset: Dataset, wanted: Splits) -> dict[str, list[str]]:
    """Frame ids by split. A split that the user states takes its frames from the dataset's other splits."""
    own = dataset.splits()
    stated = {name: _select(dataset, name, entries) for name, entries in vars(wanted).items() if entries}
    taken = {frame for name in ("train", "val") for frame in stated.get(name, ())}

    def frames_of(name: str, default: Sequence[str], without: set[str]) -> list[str]:
        return stated.get(name) or [frame for frame in own.get(name, default) if frame not in without]

    test = frames_of("test", (), set())
    val = frames_of("val", (), taken)
    train = frames_of("train", dataset.frames(), {*val, *test})
    if "train" not in stated:
        _report_overlap(
            own.get("train", ()), {name: own.get(name, ()) for name in ("val", "test") if name not in stated}
        )
    if shared := set(train) & set(val):
        log.warning(f"{len(shared)} frames both train and validate, so the scores will flatter the model.")
    if train and not val:
        train, val = hold_out(dataset, train)
    return {"train": train, "val": val, "test": test}


def origin_of_val(dataset: Dataset, wanted: Splits, val: Sequence[str]) -> str:
    """Say where the validation frames came from, as the end of a sentence about them."""
    if wanted.val:
        return "from data.splits.val"
    own = set(val) <= set(dataset.splits().get("val", ()))
    return "from the dataset's own validation split" if own else "held out from the end of the training frames"


def spread(frames: Sequence[str], at_most: int | None) -> list[str]:
    """Take frames at even steps over the whole list, or all of them if they are few enough."""
    count = min(at_most or len(frames), len(frames))
    return [frames[index * len(frames) // count] for index in range(count)]


def _report_overlap(train: Sequence[str], others: Mapping[str, Sequence[str]]) -> None:
    """Among the dataset's own lists, a frame that is also in another split does not train."""
    shared = {name: both for name, frames in others.items() if (both := set(train) & set(frames))}
    if not shared:
        return
    lost, lists = set[str]().union(*shared.values()), " or ".join(shared)
    if lost == set(train):
        raise UserError(
            f"Every frame in the dataset's train list is also in its {lists} list, so none is left to train on.\n"
            "Give the lists in ImageSets different frames, or choose them with data.splits.train and data.splits.val."
        )
    log.warning(
        f"{len(lost):,} of the {len(train):,} frames in the dataset's train list are also in its {lists} list, such as "
        f"{min(lost)}. They are left out of training."
    )


def hold_out(dataset: Dataset, frames: list[str]) -> tuple[list[str], list[str]]:
    """Split off the last sequences or, within one recording, the last frames. Neighbouring frames look alike."""
    if len(frames) == 1:
        log.warning("There is one frame only, so it both trains and validates. The scores will flatter the model.")
        return frames, frames
    by_sequence = _by_sequence(dataset, frames)
    groups = list(by_sequence.values()) if len(by_sequence) > 1 else [[frame] for frame in frames]
    if len(groups[-1]) > len(frames) / 2:  # it would leave too little to learn from
        groups.insert(0, groups.pop())
    val = groups.pop()
    while len(groups) > 1 and len(val) + len(groups[-1]) / 2 <= HELD_OUT_SHARE * len(frames):
        val = groups.pop() + val
    log.info(
        f"No validation split: holding out the last {len(val)} of {len(frames)} frames, from {val[0]} on. "
        "Set data.splits.val to choose others."
    )
    return [frame for group in groups for frame in group], val


def _by_sequence(dataset: Dataset, frames: Sequence[str]) -> dict[str | None, list[str]]:
    groups: dict[str | None, list[str]] = defaultdict(list)
    for frame in frames:
        groups[dataset.sequence(frame)].append(frame)
    return dict(groups)


def _select(dataset: Dataset, split: str, entries: Sequence[str]) -> list[str]:
    frames = [str(frame) for frame in dataset.frames()]
    named = {frame: [frame] for frame in frames}
    named |= {name: members for name, members in _by_sequence(dataset, frames).items() if name is not None}
    # On the command line `08` arrives as the number 8.
    numbered = {str(int(name)): members for name, members in named.items() if name.isdecimal()}

    def match(entry: str, source: str) -> list[str]:
        found = named.get(entry) or numbered.get(entry)
        found = found or [frame for name in fnmatch.filter(named, entry) for frame in named[name]]
        if not found:
            raise UserError(
                f"{source} names {entry!r}, which is no frame, sequence or list file, and matches none as a glob.\n"
                f"The dataset's frames are named like {', '.join(frames[:3])}."
            )
        return found

    selected: list[str] = []
    for entry in entries:
        candidates = [Path(entry).expanduser(), Path(getattr(dataset, "root", ".")) / entry]
        listing = None if entry in named else next((path for path in candidates if path.is_file()), None)
        for name in read_frame_list(listing) if listing else [entry]:
            selected += match(name, str(listing or f"data.splits.{split}"))
    if not selected:
        raise UserError(f"data.splits.{split} selects no frame: {', '.join(entries)} is empty.")
    return list(dict.fromkeys(selected))
