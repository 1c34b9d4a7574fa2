import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import pcdet_lite
from pcdet_lite.data import DetectionDataModule
from pcdet_lite.nn import NMS, Candidates, VoteHead, VoteOutput
from pcdet_lite.nn.backbones.pointnet2 import FusionSampler, SALayer
from pcdet_lite.nn.heads.heading import AxisHeading, BinnedHeading
from pcdet_lite.nn.heads.vote.loss import VoteLoss
from pcdet_lite.nn.layers.set_abstraction import PointSet
from pcdet_lite.processing.pack import pack
from pcdet_lite.structures import Boxes, DataSpec, InputSpec, Scene, UserError
from tests.models.tiny import quiet_trainer, tiny_model
from tests.scenes import CAR, RANGE, InMemory, street, streets

PAPER = VoteLoss(BinnedHeading(), "centerness", 1.0, {})
LN2 = math.log(2)


@pytest.fixture(scope="module")
def cars():
    return DetectionDataModule(InMemory(streets(3)), point_range=RANGE, batch_size=1, num_workers=0)


def batch_with(boxes, names, ignore=None):
    scene = Scene("a", np.zeros((0, 3), np.float32), boxes=Boxes.of(boxes, names, ignore))
    return pack([scene], DataSpec(("Car", "Van"), RANGE), InputSpec())


def output_at(candidates, codes=None, logits=None):
    xyz = torch.tensor([candidates])
    codes = torch.zeros(len(candidates), 30) if codes is None else codes
    logits = torch.zeros(len(candidates), 2) if logits is None else logits
    return VoteOutput(Candidates(xyz, None, xyz, torch.zeros_like(xyz)), logits[None], codes[None])


def test_the_published_size_has_the_published_parameter_count_and_trains(cars):
    model = pcdet_lite.build_model("3dssd", cars)
    assert sum(parameter.numel() for parameter in model.parameters()) == 2_513_858
    batch = next(iter(cars.train_dataloader(model.input_spec)))
    terms = model.losses(batch)
    assert set(terms) == {"score", "centre", "size", "direction", "angle", "corner", "shift"}
    sum(terms.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_each_loss_matches_a_case_worked_by_hand():
    # One candidate 1 m ahead of a 4 × 2 × 2 van's centre, and one in the open.
    logits = torch.tensor([[0.0, 1.0], [0.0, 0.0]])
    terms = PAPER(output_at([[11.0, 0, 0], [0.0, 0, 0]], logits=logits), batch_with([(10, 0, 0, 4, 2, 2, 0)], ["Van"]))
    centerness = (1 / 3) ** (1 / 3)
    # The predicted box is a 0.1 m cube at x = 11: corner gaps of 0.95 and 2.95 in x, and 0.95 in y and z.
    corner = 4 * (0.95**2 / 2) + 4 * (2.95 - 0.5) + 16 * (0.95**2 / 2)
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "score": (3 * LN2 + math.log(1 + math.e) - centerness) / (2 * 2),
            "centre": 0.5,
            "size": 1.5 + 0.5 + 0.5,
            "direction": math.log(12),
            "angle": 0,
            "corner": corner,
            "shift": 0.5,
        },
        rel=1e-5,
    )


def test_the_iou_target_is_the_overlap_of_the_predicted_box():
    codes, logits = F.pad(torch.tensor([[0, 0, 0, 2, 1, 1.0]]), (0, 24)), torch.zeros(1, 2, requires_grad=True)
    batch = batch_with([(10, 0, 0, 4, 2, 2, 0)], ["Car"])
    replace(PAPER, score_target="iou")(output_at([[11.0, 0, 0]], codes, logits), batch)["score"].backward()
    assert (0.5 - 2 * logits.grad[0]).tolist() == pytest.approx([6 / 10, 0], abs=1e-5)


def test_a_candidate_in_an_ignored_box_is_neither_object_nor_background():
    logits = torch.zeros(2, 2, requires_grad=True)
    terms = PAPER(output_at([list(CAR[:3]), [0.0, 0, 0]], logits=logits), batch_with([CAR], ["Tram"], [True]))
    terms.pop("score").backward()
    assert (logits.grad != 0).tolist() == [[False, False], [True, True]]
    assert not any(terms.values())


@given(st.floats(-math.pi, math.pi))
def test_both_heading_codes_decode_to_the_angle_that_they_encode(angle):
    yaw = torch.tensor([angle])
    bins, residual = BinnedHeading().encode(yaw)
    assert abs(residual) <= 0.5
    binned = torch.cat([F.one_hot(bins, 12), residual.expand(1, 12)], dim=1)
    axis = torch.stack([(2 * yaw).cos(), (2 * yaw).sin(), yaw.cos(), yaw.sin()], dim=1)
    for decoded in (BinnedHeading().decode(binned), AxisHeading().decode(axis)):
        assert np.exp(1j * decoded.item()) == pytest.approx(np.exp(1j * angle), abs=1e-5)
        assert abs(decoded) <= math.pi + 1e-6


def test_fusion_sampling_takes_each_half_from_its_own_half():
    xyz = F.pad(torch.tensor([0.0, 1, 5, 2, 10, 11, 15, 12])[None, :, None], (0, 2))
    features = torch.tensor([0.0, 9, 0, 0, 0, 9, 0, 0])[None, :, None]
    sampler = FusionSampler(SALayer((), 1, by_features=2, by_distance=2, separate=True), 1, earlier_seeds=4)
    assert sampler(PointSet(xyz, features))[0][0, :, 0].tolist() == [0, 1, 10, 15]


def decoded(method, xs, ys, yaw_bin, logits):
    codes = F.pad(torch.tensor([0, 0, 0, 2, 1, 1.0]), (0, 24)).repeat(len(xs), 1)
    codes[:, 6 + yaw_bin] = 1
    output = output_at([[x, y, 0.0] for x, y in zip(xs, ys, strict=True)], codes, torch.tensor(logits))
    return VoteHead(1, DataSpec(("Car", "Van"), RANGE), [1], NMS(method, 0.1, 100)).decode(output, None, 0.3)[0]


def test_suppression_works_within_a_class_and_gives_each_box_one_class():
    found = decoded("hulls", [0.0, 0.2, 0.1, 9.0], [0.0] * 4, 0, [[2.0, 1], [1, 0], [0, 3], [-3, -3]])
    assert (found.boxes[:, 0].tolist(), found.labels.tolist()) == (pytest.approx([0.1, 0]), [1, 0])


def test_neighbours_parked_at_an_angle_overlap_as_hulls_but_not_as_boxes():
    side_by_side = ([0.0, -1.05], [0.0, 1.82], 1, [[2.0, 0], [1, 0]])
    assert (len(decoded("hulls", *side_by_side).boxes), len(decoded("voting", *side_by_side).boxes)) == (1, 2)


def test_voting_averages_equally_sure_twins():
    assert decoded("voting", [0.0, 0.4], [0.0, 0.0], 0, [[2.0, 0], [2, 0]]).boxes[:, 0].tolist() == pytest.approx([0.2])


def test_every_parameter_gets_a_gradient_from_a_batch_with_no_box():
    data = DetectionDataModule(InMemory([street("empty", []), *streets(2)]), batch_size=1, paste={"quota": 0})
    model = tiny_model(data)
    (batch,) = (batch for batch in data.train_dataloader(model.input_spec) if batch.frame_ids == ("empty",))
    sum(model.losses(batch).values()).backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_more_centres_than_points_is_refused_by_key(cars):
    with pytest.raises(UserError, match=r"model\.layers\.0 samples 128 centres from 100 points"):
        tiny_model(cars, num_points=100)


def test_a_small_network_learns_to_find_cars():
    data = DetectionDataModule(
        InMemory(streets(12, ground=200), val=4), point_range=RANGE, epoch_size=400, num_workers=0
    )
    layers = [
        {"by_distance": 256, "scales": [{"radius": 1.2, "neighbors": 8, "widths": [16]}], "width": 16},
        {"by_foreground": 48, "scales": [{"radius": 3.0, "neighbors": 16, "widths": [16, 32]}], "width": 32},
    ]
    scales = [{"radius": 3.0, "neighbors": 12, "widths": [32]}]
    model = pcdet_lite.build_model("3dssd_small", data, num_points=512, layers=layers, candidate_scales=scales)
    scoring = pcdet_lite.Scoring()
    quiet_trainer(callbacks=[scoring]).fit(model, data)
    assert scoring.report.scores["val/mAP"] > 70
