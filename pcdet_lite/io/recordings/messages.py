"""Decode the standard ROS messages that we use. Their definitions never changed, so a recording need not hold them."""

from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from pcdet_lite.io.recordings.containers import Message

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
ODOMETRY = "nav_msgs/msg/Odometry"
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
ENCODINGS = ("ros1", "cdr")


@cache
def typestore(encoding: str) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
    for name in set(TRANSFORMS) - set(store.types):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


def decode(message: Message) -> Any:
    store = typestore(message.topic.encoding)
    deserialize = store.deserialize_ros1 if message.topic.encoding == "ros1" else store.deserialize_cdr
    return deserialize(message.data, message.topic.type)


def nanoseconds(header: Any) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec
