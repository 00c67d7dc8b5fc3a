"""A camera and a listener in plain rospy or rclpy. They take `run` through a stall and a signal."""

import json
import os
import signal
import sys
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import OccupancyGrid, Path
from sensor_msgs.msg import Image

ros, pid, rgb = sys.argv[1], int(sys.argv[2]), np.load(sys.argv[3])
heard = {"labels": [], "path": [], "grid": [], "diagnostics": []}
kinds = dict(zip(heard, (Image, Path, OccupancyGrid, DiagnosticArray), strict=True))
topics = {name: f"/fieldsense/{name}" for name in heard} | {"diagnostics": "/diagnostics"}
if ros == "ros1":
    import rospy

    rospy.init_node("peer", disable_signals=True)
    camera, now, wait = rospy.Publisher("/cam/image_raw", Image, queue_size=1), rospy.Time.now, time.sleep
    for name, kind in kinds.items():
        rospy.Subscriber(topics[name], kind, heard[name].append)
else:
    import rclpy
    from rclpy.qos import qos_profile_sensor_data as sensor_data

    rclpy.init()
    node = rclpy.create_node("peer")
    camera = node.create_publisher(Image, "/cam/image_raw", sensor_data)
    for name, kind in kinds.items():
        node.create_subscription(
            kind, topics[name], heard[name].append, sensor_data if kind is Image else 100
        )

    def now():
        return node.get_clock().now().to_msg()

    def wait(seconds):
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            rclpy.spin_once(node, timeout_sec=left)


sent, story = [], []


def until(text, filming):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        if filming:
            rgb[0, 0, 0] = 80 + len(sent) % 20  # or it would be a frozen camera
            image = Image(height=64, width=96, step=288, encoding="bgr8", data=rgb[..., ::-1].tobytes())
            image.header.stamp, image.header.frame_id = now(), "eye"
            sent.append(image.header)
            camera.publish(image)
        wait(0.03)
        if all(heard.values()):
            status, going = heard["diagnostics"][-1].status[0], bool(heard["path"][-1].poses)
            if status.message == text and going == filming:
                return story.append(text)
    sys.exit(f"No {text}, after {story}")


until("following", filming=True)
until("stop: stale perception", filming=False)
until("following", filming=True)
os.kill(pid, signal.SIGTERM)
until("stop: shut down", filming=False)
labels, grid = heard["labels"][-1], heard["grid"][-1]
kept = any((one.stamp, one.frame_id) == (labels.header.stamp, labels.header.frame_id) for one in sent)
print(
    json.dumps({"kept": kept, "ends": [labels.data[0], labels.data[-1]], "cells": sorted({*grid.data})[:2]}),
    flush=True,
)
os._exit(0)
