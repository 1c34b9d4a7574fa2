"""Count the sure boxes that touch no label, of any class, on KITTI's val split.

python -m scripts.proofs.false_positives KITTI_DIR CKPT...
"""

import sys

import pcdet_lite
from pcdet_lite.data import Kitti
from pcdet_lite.data.augment.transforms import overlap

SURE = 0.3

if __name__ == "__main__":
    kitti = Kitti(sys.argv[1])
    scenes = [kitti.read(frame) for frame in kitti.splits()["val"]]
    for ckpt in sys.argv[2:]:
        model = pcdet_lite.load(ckpt)
        touches = [overlap(model.predict(scene, SURE).boxes, scene.boxes.geometry).any(axis=1) for scene in scenes]
        print(f"{ckpt}: {sum((~touch).sum() for touch in touches)} of {sum(map(len, touches))} boxes")
