"""A ROS 2 node around run_onnx.py: python ros2_node.py model.onnx --ros-args -r points:=/your/topic"""

import sys

import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from run_onnx import Detector
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py.point_cloud2 import read_points
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose


class DetectorNode(Node):
    def __init__(self, path):
        super().__init__("lidar_detector")
        self.detect = Detector(path)
        self.publisher = self.create_publisher(Detection3DArray, "detections", 1)
        self.create_subscription(PointCloud2, "points", self.on_cloud, qos_profile_sensor_data)

    def on_cloud(self, cloud):
        fields = read_points(cloud).ravel()
        # A single sweep has an age of 0.
        columns = [np.zeros(len(fields)) if name == "time_lag" else fields[name] for name in self.detect.columns]
        found = Detection3DArray(header=cloud.header)
        for (x, y, z, length, width, height, yaw), name, score in self.detect(np.column_stack(columns)):
            item = Detection3D(header=cloud.header, results=[ObjectHypothesisWithPose()])
            item.results[0].hypothesis.class_id, item.results[0].hypothesis.score = name, score
            centre, turn, size = item.bbox.center.position, item.bbox.center.orientation, item.bbox.size
            centre.x, centre.y, centre.z, size.x, size.y, size.z = x, y, z, length, width, height
            turn.z, turn.w = float(np.sin(yaw / 2)), float(np.cos(yaw / 2))
            found.detections.append(item)
        self.publisher.publish(found)


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(DetectorNode(sys.argv[1]))
