"""KITTI's protocol, one loop for each sentence of its description. Objects are lists of a line's 16 fields."""

import math
from functools import cache

from shapely import Polygon, box

LIMITS = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
VALID, IGNORED, IRRELEVANT = range(3)


def footprint(obj):
    width, length, x, _, z, ry = obj[9:15]
    cos, sin = math.cos(ry), math.sin(ry)
    corners = [(a * length / 2, b * width / 2) for a, b in ((1, 1), (1, -1), (-1, -1), (-1, 1))]
    return Polygon([(x + cos * a + sin * b, z - sin * a + cos * b) for a, b in corners])


@cache
def overlap(space, a, b):
    first, second = (box(*obj[4:8]) if space in ("bbox", "cover") else footprint(obj) for obj in (a, b))
    shared, own, other = first.intersection(second).area, first.area, second.area
    if space == "3d":
        shared *= max(0, min(a[12], b[12]) - max(a[12] - a[8], b[12] - b[8]))
        own, other = own * a[8], other * b[8]
    return shared / (other if space == "cover" else own + other - shared)


def truth_state(obj, name, level):
    height, occlusion, truncation = LIMITS[level]
    if obj[0] == name:
        return VALID if obj[7] - obj[5] > height and obj[2] <= occlusion and obj[1] <= truncation else IGNORED
    return IGNORED if (obj[0], name) in (("Van", "Car"), ("Person_sitting", "Pedestrian")) else IRRELEVANT


def found_state(obj, name, level):
    return IGNORED if obj[7] - obj[5] < LIMITS[level][0] else VALID if obj[0] == name else IRRELEVANT


def match(labels, results, name, level, space, least, threshold=None):
    """The hits as (label, result), and the number of false positives."""
    states = {obj: found_state(obj, name, level) for obj in results}
    free = [obj for obj in results if states[obj] != IRRELEVANT and (threshold is None or obj[15] >= threshold)]
    hits = []
    for label in labels:
        state = truth_state(label, name, level)
        near = [obj for obj in free if state != IRRELEVANT and overlap(space, label, obj) > least]
        if not near:
            continue
        if threshold is None:
            taken = max(near, key=lambda obj: obj[15])
        else:
            valid = [obj for obj in near if states[obj] == VALID]
            taken = max(valid, key=lambda obj, label=label: overlap(space, label, obj), default=near[0])
        free.remove(taken)
        if state == states[taken] == VALID:
            hits.append((label, taken))
    regions = [label for label in labels if label[0] == "DontCare" and space == "bbox"]
    false = [obj for obj in free if states[obj] == VALID and all(overlap("cover", r, obj) <= least for r in regions)]
    return hits, len(false)


def average_precision(frames, name, level, space, least, orientation=False):
    """R11 and R40 over frames of (labels, results)."""
    count = sum(truth_state(obj, name, level) == VALID for labels, _ in frames for obj in labels)
    scores = sorted(obj[15] for frame in frames for _, obj in match(*frame, name, level, space, least)[0])[::-1]
    slots, recall = [], 0
    for i, score in enumerate(scores):
        if i < len(scores) - 1 and (i + 2) / count - recall < recall - (i + 1) / count:
            continue
        recall += 1 / 40
        matched = [match(*frame, name, level, space, least, score) for frame in frames]
        hits = [hit for frame_hits, _ in matched for hit in frame_hits]
        credit = sum((1 + math.cos(a[3] - b[3])) / 2 for a, b in hits) if orientation else len(hits)
        slots.append(credit / max(len(hits) + sum(false for _, false in matched), 1))
    slots = [max(slots[i:], default=0) for i in range(41)]
    return {"R11": 100 * sum(slots[::4]) / 11, "R40": 100 * sum(slots[1:]) / 40}
