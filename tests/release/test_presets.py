"""A released preset composes to what it did, so a run that names it again still resumes."""

import pytest

from tests.release.presets import command_lines, composed, recorded

# Values that were wrong when released: {command line: {key: its value today}}.
CORRECTED = {}


@pytest.mark.parametrize("line", recorded())
def test_a_released_preset_keeps_its_values_and_a_new_model_key_is_null(line):
    promised, today = recorded()[line] | CORRECTED.get(line, {}), composed(line)
    assert {key: today.get(key, "gone") for key in promised} == promised
    assert [key for key, value in today.items() if key.startswith("model.") and value != promised.get(key)] == []


def test_every_preset_is_on_record():
    assert set(command_lines()) <= set(recorded()), "Run python -m tests.release.presets."
