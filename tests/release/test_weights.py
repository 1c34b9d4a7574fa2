"""Checkpoints find weights by name, and optimizer state by position."""

import pytest

from tests.release.weights import PRESETS, layout, recorded


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_keeps_the_names_shapes_and_order_of_its_weights(preset):
    assert layout(preset) == recorded().get(preset), "For a new preset, run python -m tests.release.weights."
