import numpy as np
import pytest

from pcdet_lite.io import read_points
from pcdet_lite.structures import UserError


def read(folder, text, **options):
    (folder / "scan.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_points(folder / "scan.txt", **options)


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2 3 9\n4 5.25 6 8",
        "\ufeff1.5 -2 3 9\r\n\r\n4   5.25\t6 8 \r\n",
        "1.5 -2 3 9\r4 5.25 6 8\r",
        "1.5, -2, 3, 9\n4, 5.25, 6, 8\n",
        "x,y,z,intensity,\n1.5,-2,3,9,\n,,,,\n4,5.25,6,8,\n",
        "X;Y;Z;I\n1,5;-2;3;9\n4;5,25;6;8\n",
        "1,5\t-2\t3\t9\n4\t5,25\t6\t8\n",
        '"x","y","z","intensity"\n"1.5","-2","3","9"\n"4","5.25","6","8"\n',
        "Scan of the yard\n\nIntensity\tX [m]\tY [m]\tZ [m]\n9\t1.5\t-2\t3\n8\t4\t5.25\t6\n",
        "//X Y Z Scalar_intensity\n2\n1.5 -2 3 9\n4 5.25 6 8\n",
        "# z y x i\n3 -2 1.5 9\n# a remark\n6 5.25 4 8\n",
        ",x,y,z,i,date\n0,1.5,-2,3,9,2024-01-02 12:00\n1,4,5.25,6,8,2024-01-02 12:01\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    cloud = read(tmp_path, text)
    assert cloud.xyz.tolist() == [[1.5, -2, 3], [4, 5.25, 6]]
    assert {name: column.tolist() for name, column in cloud.features.items()} == {"intensity": [9, 8]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n\n4 5\n", "line 3: it has 2 values"),
        ("1 2 3\n4 five 6\n", "line 2: 'five' is not a number"),
        ("1,2,3\n#DIV/0!,5,6\n", "line 2: '#DIV/0!' is not a number"),
        ("1 2 ?\n4 5 6\n", "line 1"),
        ("1 2 3 4 2 1.5 0 car\n", "'car' is not a number"),
        ("x y z\n1 2 3 4\n", "4 values lie under the 3 names"),
        ("x,x,y,z\n1,2,3,4\n", "two columns of one name"),
        ("id,lon,lat,alt\n1,2,3,4\n", "data.columns"),
        ("1,234.5;2.5;3.5\n", "'1,234.5' is not a number"),
        ("Read me\nfirst\n", "no table of points"),
        ("1 2 3\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_declared_columns_stand_in_for_a_foreign_header(tmp_path):
    cloud = read(tmp_path, "id,e,n,alt\np1,2,3,4\n", columns=["_", "x", "y", "z"])
    assert np.array_equal(cloud.xyz, [[2, 3, 4]]) and not cloud.features


@pytest.mark.parametrize(
    "text",
    [
        "ID East North Height\n1 500000.1 4100000.2 31.5",
        "Point Northing Easting Elev\n1 4100000.2 500000.1 31.5",
        "ID X[ft] Y[ft] Z[ft]\n1 500000.1 4100000.2 31.5",
        "# timestamp px py pz\n1 500000.1 4100000.2 31.5",
        "X (m) Y (m) Z (m)\n500000.1 4100000.2 31.5",
        "id,pos.x,pos.y,pos.z\n1,500000.1,4100000.2,31.5",
        ",0,1,2\n0,500000.1,4100000.2,31.5",
        "0,1,2\n500000.1,4100000.2,31.5",
    ],
)
def test_a_surveyors_header_is_read_by_name(tmp_path, text):
    assert read(tmp_path, text).xyz.tolist() == [[500000.1, 4100000.2, 31.5]]


@pytest.mark.parametrize("header", ["id a b c", "# Punkt Rechtswert Hochwert Hoehe", "id\tlon\tlat\talt"])
def test_an_unknown_header_is_refused_and_its_advice_works(tmp_path, header):
    with pytest.raises(UserError, match=r"data.columns=\[_,x,y,z\]"):
        read(tmp_path, f"{header}\n1 2 3 4\n")
    assert read(tmp_path, f"{header}\n1 2 3 4\n", columns=["_", "x", "y", "z"]).xyz.tolist() == [[2, 3, 4]]


def test_units_are_reported_and_must_agree(tmp_path, caplog):
    read(tmp_path, "X[ft] Y[ft] Z[ft]\n1 2 3\n")
    assert "it is in ft" in caplog.text
    with pytest.raises(UserError, match="one unit"):
        read(tmp_path, "X[ft] Y[ft] Z[m]\n1 2 3\n")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_empty_cells_are_missed_returns_that_keep_their_place(tmp_path, separator):
    cloud = read(tmp_path, "x,y,z,i\n,,,0\n1,2,3,\n,,,7\n4,5,6,9\n".replace(",", separator))
    np.testing.assert_array_equal(cloud.xyz, [[np.nan] * 3, [1, 2, 3], [np.nan] * 3, [4, 5, 6]])
    np.testing.assert_array_equal(cloud.features["intensity"], [0, np.nan, 7, 9])


def test_a_pts_holds_several_scans_and_must_hold_what_it_counts(tmp_path, caplog):
    path = tmp_path / "a.pts"
    path.write_text("2\n1 2 3\n4 5 6\n1\n7 8 9\n")
    assert read_points(path).xyz[:, 0].tolist() == [1, 4, 7] and not caplog.text
    path.write_text("1\n1 2 3\n4 5 6\n")
    assert len(read_points(path)) == 2 and "counts 1 points, but it holds 2" in caplog.text
    path.write_text("3\n1 2 3\n4 5 6\n")
    with pytest.raises(UserError, match="announces 3 points"):
        read_points(path)


def test_columns_saved_as_rows_are_refused(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.ones((3, 100_000)))
    with pytest.raises(UserError, match="1,000 columns"):
        read_points(tmp_path / "a.txt")


@pytest.mark.parametrize("header", ["ID,X in mm,Y in mm,Z in mm", "Survey point,Grid East,Grid North,Level"])
def test_a_cell_above_each_column_is_a_header_whatever_its_words(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\n1,5.5,6.5,7.5\n")
    with pytest.raises(UserError, match=r"data\.columns"):
        read_points(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("# frame u v w\n1 2 3 4", "taken as a title"),
        ("Punkt Nr Ost Nord Hoehe\n1 2 3 4", "taken as a title"),
        ("x y z\nmm mm mm\n1 2 3", "in mm"),
        ("x y z kind\n1 2 3 ground", "column(s) kind"),
    ],
)
def test_what_is_passed_over_is_named(tmp_path, caplog, text, notice):
    (tmp_path / "a.txt").write_text(text)
    assert read_points(tmp_path / "a.txt").xyz.tolist() == [[1, 2, 3]]
    assert notice in caplog.text
