import pytest

from pcdet_lite.io.files.atomic import atomic_write


def test_a_write_appears_whole_with_the_usual_permissions(tmp_path):
    (tmp_path / "plain").touch()
    target = tmp_path / "new/picture.png"
    with atomic_write(target) as temporary:
        temporary.write_text("new")
        assert temporary.suffix == ".png" and not target.exists()
    assert list(target.parent.iterdir()) == [target] and target.read_text() == "new"
    assert target.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_failed_write_leaves_only_the_old_file(tmp_path):
    target = tmp_path / "a.txt"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(target) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "old"
