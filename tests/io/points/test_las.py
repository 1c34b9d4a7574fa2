import laspy
import numpy as np
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr

from pcdet_lite.io import read_points
from pcdet_lite.io.points import las
from pcdet_lite.structures import UserError
from tests.io.point_files import street_scan, write_las

GEOGRAPHIC = 'GEOGCS["WGS 84",UNIT["degree",0.0174532925199433]]'


def geo_keys(**values):
    codes = {"model": 1024, "horizontal": 3076, "vertical": 4099}
    entries = [[1, 1, 0, len(values)], *([codes[key], 0, 1, value] for key, value in values.items())]
    return laspy.VLR("LASF_Projection", 34735, record_data=np.uint16(entries).tobytes())


def projected(unit):
    return f'PROJCS["grid",{GEOGRAPHIC},PROJECTION["Transverse_Mercator"],{unit}]'


@pytest.mark.parametrize(
    ("record", "units"),
    [
        (geo_keys(horizontal=9001), (1, 1, 1)),
        (geo_keys(horizontal=9002), (0.3048, 0.3048, 0.3048)),
        (geo_keys(horizontal=9001, vertical=9002), (1, 1, 0.3048)),
        (WktCoordinateSystemVlr(projected('UNIT["metre",1]')), (1, 1, 1)),
        (WktCoordinateSystemVlr(projected('UNIT["foot",0.3048]')), (0.3048, 0.3048, 0.3048)),
        (
            WktCoordinateSystemVlr(
                'COMPD_CS["both",' + projected('UNIT["foot",0.3048]') + ',VERT_CS["height",UNIT["metre",1]]]'
            ),
            (0.3048, 0.3048, 1),
        ),
    ],
)
def test_units_other_than_metres_are_reported_and_kept(tmp_path, caplog, record, units):
    write_las(tmp_path / "a.las", street_scan(), records=[record])
    cloud = read_points(tmp_path / "a.las")
    assert cloud.xyz == pytest.approx(street_scan()[:, :3])
    assert ("not in metres" in caplog.text) == (units != (1, 1, 1))
    assert (f"{units[0]:.4f} m in x and y, and {units[2]:.4f} m in z" in caplog.text) == (units != (1, 1, 1))


@pytest.mark.parametrize("record", [geo_keys(model=2), WktCoordinateSystemVlr(GEOGRAPHIC)])
def test_longitude_and_latitude_are_refused(tmp_path, record):
    write_las(tmp_path / "a.las", street_scan(), records=[record])
    with pytest.raises(UserError, match="longitude"):
        read_points(tmp_path / "a.las")


@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format_decompresses(tmp_path, point_format):
    rows = street_scan(50_010)  # more than one chunk
    write_las(tmp_path / "a.laz", rows, point_format)
    assert np.allclose(read_points(tmp_path / "a.laz").xyz, rows[:, :3])


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_chunks_join_in_order_with_their_extra_dimensions(tmp_path, monkeypatch, name):
    monkeypatch.setattr(las, "_CHUNK_BYTES", 300)
    summary = laspy.create(point_format=6)
    summary.add_extra_dims([laspy.ExtraBytesParams("Label", "u2"), laspy.ExtraBytesParams("Intensity", "f4")])
    summary.x = summary.y = summary.z = summary["Label"] = np.arange(50)
    summary.write(tmp_path / name, laz_backend=laspy.LazBackend.Lazrs)
    cloud = read_points(tmp_path / name)
    assert cloud.xyz[:, 1].tolist() == cloud.features["label"].tolist() == list(range(50))
    assert {"intensity", "extra_intensity"} <= set(cloud.features)
