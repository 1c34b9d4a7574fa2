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
