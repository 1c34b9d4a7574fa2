"""The class groups of `CenterHead`. A group shares its box outputs, and its boxes suppress each other."""

from collections.abc import Mapping, Sequence

from pcdet_lite.structures import Choice, UserError

NUSCENES_GROUPS = (
    ("car",),
    ("truck", "construction_vehicle"),
    ("bus", "trailer"),
    ("barrier",),
    ("motorcycle", "bicycle"),
    ("pedestrian", "traffic_cone"),
)
SIZE_RATIO = 2.5  # holds a cyclist and a pedestrian, but not a car too


def choose_groups(sizes: Mapping[str, Sequence[float]]) -> Choice:
    """Group the classes by their usual l, w and h in `sizes`."""
    if set(sizes) == {name for group in NUSCENES_GROUPS for name in group}:
        return Choice([list(group) for group in NUSCENES_GROUPS], "CenterPoint's groups for nuScenes")
    lengths = {name: max(size[:2]) for name, size in sizes.items()}
    groups: list[list[str]] = []
    for name in sorted(lengths, key=lengths.__getitem__):
        if not groups or lengths[name] > SIZE_RATIO * lengths[groups[0][-1]]:
            groups.insert(0, [])
        groups[0].insert(0, name)
    return Choice(groups, f"the lengths in a group differ by at most {SIZE_RATIO} times")


def inherited_groups(
    groups: Sequence[Sequence[str]], known: Mapping[str, str], sizes: Mapping[str, Sequence[float]]
) -> Choice:
    """Keep the `known` classes, each with its name in a checkpoint, in that checkpoint's `groups`."""
    kept = [[name for old in group for name in known if known[name] == old] for group in groups]
    others = choose_groups({name: size for name, size in sizes.items() if name not in known}).value
    return Choice([*filter(None, kept), *others], "the checkpoint's, and new classes by their lengths")


def check_groups(groups: Sequence[Sequence[str]], classes: Sequence[str]) -> None:
    if sorted(name for group in groups for name in group) != sorted(classes) or not all(groups):
        shown = ", ".join(f"[{', '.join(group)}]" for group in groups)
        raise UserError(
            f"model.head.groups is [{shown}], but it must name each of data.classes once: {', '.join(classes)}.\n"
            "Correct it, or set it to auto."
        )
