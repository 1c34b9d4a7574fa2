"""interface.txt is a promise: lines are added to it, and never changed or removed."""

from tests.release.interface import recorded, today


def test_nothing_that_was_released_is_gone_or_changed():
    assert sorted(recorded() - today()) == []


def test_no_released_call_needs_a_new_argument():
    promised, lines = recorded(), today()
    new = [line.split() for line in lines - promised if " argument " in line or " keyword " in line]
    assert [words for words in new if words[0] in promised and f"{words[0]} optional {words[-1]}" not in lines] == []


def test_all_that_is_public_is_on_record():
    assert sorted(today() - recorded()) == [], "Run python -m tests.release.interface, or export less."
