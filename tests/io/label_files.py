"""Label files as the labelling programs write them."""

import json


def xyz(values):
    return dict(zip("xyz", values, strict=True))


def labelcloud(rotations=(0, 0, 30), size=(4, 2, 1.5)):
    dimensions = dict(zip(("length", "width", "height"), size, strict=True))
    box = {"name": "road sign", "centroid": xyz((1, 2, 3)), "dimensions": dimensions, "rotations": xyz(rotations)}
    return {"folder": "pointclouds", "filename": "a.ply", "path": "pointclouds/a.ply", "objects": [box]}


def sustechpoints(rotation=(0, 0, 0.5), size=(4, 2, 1.5)):
    pose = {"position": xyz((1, 2, 3)), "scale": xyz(size), "rotation": xyz(rotation)}
    return [{"obj_id": "7", "obj_type": "road sign", "psr": pose}]


def datumaro(size=(4, 2, 1.5), label_id=1):
    box = {"type": "cuboid_3d", "label_id": label_id, "position": [1, 2, 3], "rotation": [0, 0, 0.5], "scale": size}
    annotations = [box, {"type": "label", "label_id": 0}, box | {"attributes": {"outside": True}}]
    return {
        "info": {},
        "categories": {"label": {"labels": [{"name": "car"}, {"name": "road sign"}], "attributes": []}},
        "items": [
            {"id": "day/a", "annotations": annotations, "point_cloud": {"path": "day/a.pcd"}},
            {"id": "day/b", "annotations": [], "point_cloud": {"path": "day/b.pcd"}},
        ],
    }


def save(path, content):
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path
