import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.cli.arguments import prepare

paths = st.text("aé (=),:'\\[]{}*#%~/.1日", min_size=1).filter(lambda text: text[0] != "'")


def parsed(argument, *flags):
    return OverridesParser.create().parse_override(prepare([argument, *flags])[-1])


@given(paths)
def test_a_path_reaches_hydra_as_typed_and_survives_a_relaunch(path):
    assert parsed(f"data.root={path}").value() == path
    assert prepare(prepare([f"data.root={path}"])) == prepare([f"data.root={path}"])


def test_a_sweep_still_splits_paths_at_commas():
    assert [choice.text for choice in parsed("data.root=/a (1),/b é", "-m").value().list] == ["/a (1)", "/b é"]


@pytest.mark.parametrize(
    ("typed", "names"),
    [("[Fußgänger, traffic cone]", ["Fußgänger", "traffic cone"]), ("[]", []), ("['a,b']", ["a,b"]), ("08", "08")],
)
def test_names_need_no_quotes(typed, names):
    assert parsed(f"data.classes={typed}").value() == names


def test_flags_may_come_last():
    assert prepare(["seed=1,2", "-m", "--config-dir", "a=b"]) == ["-m", "--config-dir", "a=b", "seed=1,2"]
