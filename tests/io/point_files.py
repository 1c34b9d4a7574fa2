"""One small scan, written in every format by writers other than ours."""

import laspy
import numpy as np
import plyfile
import pypcd4


def street_scan(count=40, seed=0):
    """[N, 4] float32 `x y z intensity`, in no order, in steps that every format holds exactly."""
    rng = np.random.default_rng(seed)
    rows = rng.uniform([-50, -50, -2, 0], [50, 50, 1, 255], (count, 4))
    return (np.round(rows * [8, 8, 8, 1]) / [8, 8, 8, 1]).astype(np.float32)


def write_pcd(path, rows, encoding):
    cloud = pypcd4.PointCloud.from_points(rows, ("x", "y", "z", "intensity"), (rows.dtype.type,) * 4)
    cloud.save(path, pypcd4.Encoding(encoding))


def write_ply(path, rows, **options):
    vertices = np.rec.fromarrays(rows.T, names="x,y,z,scalar_Intensity")
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", (3,))])
    elements = [plyfile.PlyElement.describe(vertices, "vertex"), plyfile.PlyElement.describe(faces, "face")]
    plyfile.PlyData(elements, **options).write(path)


def write_las(path, rows, point_format=3, records=()):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [0.001] * 3, np.floor(rows[0, :3]) if len(rows) else [0, 0, 0]
    header.vlrs.extend(records)
    summary = laspy.LasData(header)
    summary.x, summary.y, summary.z, summary.intensity = rows.T.astype(np.float64)
    summary.write(path, laz_backend=laspy.LazBackend.Lazrs)


WRITERS = {
    "scan.bin": lambda path, rows: rows.tofile(path),
    "scan.npy": np.save,
    "named.npy": lambda path, rows: np.save(path, np.rec.fromarrays(rows.T, names="X,Y,Z,remission")),
    "ascii.pcd": lambda path, rows: write_pcd(path, rows, "ascii"),
    "binary.pcd": lambda path, rows: write_pcd(path, rows, "binary"),
    "compressed.pcd": lambda path, rows: write_pcd(path, rows, "binary_compressed"),
    "ascii.ply": lambda path, rows: write_ply(path, rows, text=True),
    "little.ply": lambda path, rows: write_ply(path, rows, byte_order="<"),
    "big.ply": lambda path, rows: write_ply(path, rows, byte_order=">"),
    "scan.las": write_las,
    "scan.laz": write_las,
    "v14.las": lambda path, rows: write_las(path, rows, 6),
    "v14.laz": lambda path, rows: write_las(path, rows, 6),
    "scan.xyz": np.savetxt,
    "scan.csv": lambda path, rows: np.savetxt(path, rows, "%.3f", ",", header="x,y,z,reflectance", comments=""),
}


def write_scan(folder, name, rows):
    WRITERS[name](folder / name, rows)
    return folder / name
