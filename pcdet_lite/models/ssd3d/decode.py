"""From one box for each candidate to one for each object."""

from pcdet_lite.models.ssd3d.coder import decode_boxes
from pcdet_lite.models.ssd3d.head import Output
from pcdet_lite.nn.heading import Heading
from pcdet_lite.nn.suppression import Suppression
from pcdet_lite.structures import Decoded


def decode(output: Output, heading: Heading, suppression: Suppression, score_threshold: float) -> list[Decoded]:
    boxes = decode_boxes(output.candidates.flatten(0, 1), output.box_codes.flatten(0, 1), heading)
    scores, labels = output.class_logits.sigmoid().max(dim=-1)
    clouds = map(Decoded, boxes.unflatten(0, scores.shape), scores, labels)
    return [suppression(found, found.labels, score_threshold) for found in clouds]
