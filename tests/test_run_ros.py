import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from tiny_robot import TRAIL, picture, plain, read_bag, said, write_bag, write_robot

import fieldsense
from benchmarks.loopback import DEBIAN, private_ros, running

_ROS1 = "rospy", "rosmaster", "sensor_msgs", "nav_msgs", "diagnostic_msgs"
_ABSENT = {
    "ros1": not all((DEBIAN / name).exists() for name in _ROS1)
    and f"needs ROS 1: apt install {' '.join('python3-' + name.replace('_', '-') for name in _ROS1)}",
    "ros2": not find_spec("rclpy") and "needs ROS 2's rclpy: see docs/robot.md",
}


@pytest.mark.parametrize("ros", _ABSENT)
def test_a_live_run_follows_stops_resumes_and_parts_with_a_stop(tmp_path, ros):
    if _ABSENT[ros]:
        pytest.skip(_ABSENT[ros])
    np.save(tmp_path / "rgb.npy", plain())
    command = [sys.executable, "-m", "fieldsense", "run", write_robot(tmp_path, source=ros, **TRAIL)]
    with private_ros(ros, tmp_path) as env, running(command, env, stdout=subprocess.PIPE) as run:
        peer = [
            sys.executable,
            Path(__file__).with_name("ros_peer.py"),
            ros,
            str(run.pid),
            tmp_path / "rgb.npy",
        ]
        heard = json.loads(subprocess.check_output(peer, env=env))
        assert run.wait(60) == 0
        assert "dropped" in run.stdout.read()
    assert heard == {"kept": True, "ends": [0, 1], "cells": [-1, 0]}
    assert said(read_bag(tmp_path / "out.mcap"), "trail")[-1] == "stop: shut down"


@pytest.mark.skipif(not (DEBIAN / "rosbag").exists(), reason="needs ROS 1: apt install python3-rosbag")
def test_ros_1_itself_reads_our_bag(tmp_path):
    write_bag(tmp_path / "a.bag", [picture(step, plain()) for step in range(70)])
    code = "import rosbag; print(sum(message.height for _, message, _ in rosbag.Bag('a.bag')))"
    assert int(subprocess.check_output(["/usr/bin/python3", "-c", code], cwd=tmp_path)) == 70 * 64


@pytest.mark.parametrize(("ros", "library"), [("ros1", "rospy"), ("ros2", "rclpy")])
def test_a_missing_ros_is_named(tmp_path, monkeypatch, ros, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(fieldsense.InputError, match=f"{library} cannot be imported.*setup.bash"):
        fieldsense.run(write_robot(tmp_path, source=ros))
