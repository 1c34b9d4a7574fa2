"""Run an exported detector with NumPy and ONNX Runtime alone: python run_onnx.py model.onnx scan.bin [COLUMNS]"""

import json
import sys

import numpy as np
import onnxruntime


class Detector:
    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        facts = self.session.get_modelmeta().custom_metadata_map
        self.classes, self.columns = json.loads(facts["classes"]), ["x", "y", "z", *json.loads(facts["features"])]

    def __call__(self, points):
        """[N, columns] -> each object's x y z l w h yaw, class and score, best first."""
        boxes, scores, labels = self.session.run(["boxes", "scores", "labels"], {"points": points.astype(np.float32)})
        return zip(boxes.tolist(), (self.classes[label] for label in labels), scores.tolist(), strict=True)


if __name__ == "__main__":
    detect = Detector(sys.argv[1])
    # The file's own columns, as in x,y,z,intensity,ring. A feature that it lacks, such as time_lag, is 0.
    names = sys.argv[3].split(",") if sys.argv[3:] else [name for name in detect.columns if name != "time_lag"]
    scan = dict(zip(names, np.fromfile(sys.argv[2], np.float32).reshape(-1, len(names)).T, strict=True))
    for box, name, score in detect(np.column_stack([scan.get(name, 0 * scan["x"]) for name in detect.columns])):
        print(*(f"{value:.3f}" for value in box), name, f"{score:.3f}")
