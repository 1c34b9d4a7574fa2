"""Write recordings, with the encoders of rosbags and mcap."""

from functools import cache

import numpy as np
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

START = 1_700_000_000_123_456_789
STEP = 10**8
KINDS = ("ros1.bag", "ros1.mcap", "ros2.mcap", "sqlite", "mcap_folder", "zstd_messages", "zstd_files")
DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}
DEFINITIONS = {
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "velodyne_msgs/msg/VelodyneScan": "uint8[] data",
    "livox_ros_driver2/msg/CustomPoint": (
        "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line"
    ),
    "livox_ros_driver2/msg/CustomMsg": (
        "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points"
    ),
}


@cache
def store_of(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name in set(DEFINITIONS) - set(store.types):
        store.register(get_types_from_msg(DEFINITIONS[name], name))
    return store


def rows_of(xyz, **features):
    columns = dict(zip("xyz", np.asarray(xyz, np.float32).reshape(-1, 3).T, strict=True)) | features
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


class Drive:
    """Collects messages, and writes them as one of KINDS."""

    def __init__(self, kind="ros1.bag"):
        self.kind, self.ros1, self.messages = kind, kind.startswith("ros1"), []
        self.store = store_of(self.ros1)

    def make(self, name, *values):
        return self.store.types[name.replace("/", "/msg/")](*values)

    def header(self, stamp, frame):
        time = self.make("builtin_interfaces/Time", *divmod(stamp, 10**9))
        return self.make("std_msgs/Header", *[7] * self.ros1, time, frame)

    def add(self, topic, message):
        encode = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        self.messages.append((topic, message.__msgtype__, bytes(encode(message, message.__msgtype__))))
        return self

    def cloud(self, rows, stamp=START, topic="/points", frame="lidar", height=1, row_padding=0, cut=0):
        """`rows` is a structured array, whose offsets, types and byte order the message takes."""
        fields = [
            self.make("sensor_msgs/PointField", name, offset, DATATYPES[kind.base.str[1:]], int(np.prod(kind.shape)))
            for name, (kind, offset) in rows.dtype.fields.items()
        ]
        lines = np.pad(
            np.frombuffer(rows.tobytes(), "u1").reshape(height, rows.nbytes // height), ((0, 0), (0, row_padding))
        )
        big, data = rows.dtype["x"].byteorder == ">", lines.ravel()[: lines.size - cut]
        layout = (height, len(rows) // height, fields, big, rows.itemsize, lines.shape[1], data, False)
        return self.add(topic, self.make("sensor_msgs/PointCloud2", self.header(stamp, frame), *layout))

    def livox(self, points, frame):
        points = [self.make("livox_ros_driver2/CustomPoint", *point) for point in points]
        values = self.header(START, frame), START, len(points), 0, np.zeros(3, "u1"), points
        return self.add("/livox/lidar", self.make("livox_ros_driver2/CustomMsg", *values))

    def turn(self, yaw):
        return self.make("geometry_msgs/Quaternion", 0, 0, np.sin(yaw / 2), np.cos(yaw / 2))

    def transform(self, parent, child, stamp, xyz, yaw, topic="/tf"):
        pose = self.make("geometry_msgs/Transform", self.make("geometry_msgs/Vector3", *xyz), self.turn(yaw))
        stamped = self.make("geometry_msgs/TransformStamped", self.header(stamp, parent), child, pose)
        return self.add(topic, self.make("tf2_msgs/TFMessage", [stamped]))

    def odometry(self, parent, child, stamp, xyz, yaw):
        pose = self.make("geometry_msgs/Pose", self.make("geometry_msgs/Point", *xyz), self.turn(yaw))
        twist = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        pose = self.make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        twist = self.make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        return self.add("/odom", self.make("nav_msgs/Odometry", self.header(stamp, parent), child, pose, twist))

    def write(self, folder, name="drive"):
        """The log times count up from 1,000 ns."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / (name + self.kind[4:] * self.kind.startswith("ros"))
        topics = dict.fromkeys((topic, kind) for topic, kind, _ in self.messages)
        if path.suffix == ".mcap":
            return self._write_mcap(path, topics)
        plugin = rosbag2.StoragePlugin.MCAP if self.kind == "mcap_folder" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag1.Writer(path) if self.ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if self.kind.startswith("zstd"):
            mode = rosbag2.CompressionMode.FILE if self.kind == "zstd_files" else rosbag2.CompressionMode.MESSAGE
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
        with writer:
            connections = {topic: writer.add_connection(topic, kind, typestore=self.store) for topic, kind in topics}
            for time, (topic, _, data) in enumerate(self.messages, 1000):
                writer.write(connections[topic], time, data)
        return path

    def _write_mcap(self, path, topics):
        version, channels = 1 if self.ros1 else 2, {}
        with path.open("wb") as file:
            writer = McapWriter(file, chunk_size=1)
            writer.start(f"ros{version}")
            for topic, kind in topics:
                text = self.store.generate_msgdef(kind, ros_version=version)[0].encode()
                schema = writer.register_schema(
                    kind.replace("/msg", "") if self.ros1 else kind, f"ros{version}msg", text
                )
                channels[topic] = writer.register_channel(topic, "ros1" if self.ros1 else "cdr", schema)
            for time, (topic, _, data) in enumerate(self.messages, 1000):
                writer.add_message(channels[topic], time, data, time)
            writer.finish()
        return path
