"""Measure `fieldsense run`: python -m benchmarks.robot {model,latency,memory} FOLDER"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from itertools import count, cycle, islice
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import yaml

import fieldsense
from benchmarks.loopback import private_ros, running
from fieldsense.datasets.world import write_segmentation
from fieldsense.robot.config import RobotConfig
from fieldsense.robot.messages import IMAGE, TYPES, Msg, header, image
from fieldsense.robot.recording import recording
from fieldsense.robot.ros1 import Ros1
from fieldsense.robot.ros2 import Ros2
from fieldsense.robot.stages.segmentation import SegmentationStage
from fieldsense.streams import open_frames
from fieldsense.streams.messages import Topic

RGB, DEPTH = "/camera/color/image_raw", "/camera/aligned_depth_to_color/image_raw"
RATE, LIMIT_MS = 30, 60
_TRAIL = {"trail": {}, "mounting": {"z_m": 1.1, "pitch_deg": 1.7}}


def depth_image(head: Msg, millimetres: np.ndarray) -> Msg:
    message = image(head, np.ascontiguousarray(millimetres).reshape(len(millimetres), -1).view(np.uint8))
    message.fields |= {"width": millimetres.shape[1], "encoding": "16UC1"}
    return message


def make_model(folder: Path) -> None:
    """Enough training to find the trail, so that the planner has its usual work."""
    data = write_segmentation(folder / "forest", frames={"train": 24, "val": 4, "test": 4}, size=(640, 480))
    fieldsense.train(data, folder / "model", sensors="rgb,depth", steps=80)


def _frames(folder: Path) -> list[dict[str, np.ndarray]]:
    """Each differs from the last, as it must: `run` stops for a frozen camera."""
    return [frame.load() for frame in open_frames(folder / "forest/train", ["rgb", "depth"])]


def latency(folder: Path, ros: str, seconds: float, outputs: str) -> None:
    """`run` is one process. The camera and the listener are another, on the same cores."""
    with tempfile.TemporaryDirectory() as scratch, private_ros(ros, Path(scratch)) as env:
        robot = Path(scratch, "robot.yaml")
        robot.write_text(yaml.safe_dump({"source": ros, "models": str(folder.resolve() / "model"), **_TRAIL}))
        with running([sys.executable, "-m", "fieldsense", "run", robot], env):
            words = f"--ros {ros} --seconds {seconds} --outputs {outputs}".split()
            subprocess.run(
                [sys.executable, "-m", "benchmarks.robot", "camera", folder, *words], env=env, check=True
            )


def camera(folder: Path, ros: str, seconds: float, outputs: str) -> None:
    """A frame's time runs from before its images are serialised until the last of its outputs is heard."""
    frames, names = cycle(_frames(folder)), outputs.split(",")
    heard, followed = defaultdict(dict), set()

    def hear(message) -> None:
        heard[message.stamp_ns].setdefault(message.topic, time.time_ns())
        if getattr(message.body, "poses", None):
            followed.add(message.stamp_ns)

    def film(number: int) -> list[int]:
        stamps, started = [], time.monotonic()
        for index, frame in enumerate(islice(frames, number)):
            time.sleep(max(started + index / RATE - time.monotonic(), 0))
            stamps.append(stamp := time.time_ns())
            node.send(RGB, image(header(stamp, "camera"), frame["rgb"]), stamp)
            node.send(DEPTH, depth_image(header(stamp, "camera"), frame["depth"]), stamp)
        return stamps

    config = RobotConfig(source=ros, models=["none"])
    with closing((Ros1 if ros == "ros1" else Ros2)("camera", config)) as node:
        for topic in RGB, DEPTH:
            node.advertise(topic, IMAGE)
        for name in names:
            node.subscribe(Topic(f"/fieldsense/{name}", TYPES[name]), hear)
        # Until the first answer, and two seconds more: the first frame compiles the network.
        if not any(film(RATE) and followed for _ in range(60)):
            sys.exit("No path came.")
        film(2 * RATE)
        started, stamps = time.monotonic(), film(round(seconds * RATE))
        rate = (len(stamps) - 1) / (time.monotonic() - started)
        time.sleep(0.5)
    ms = np.array(
        [(max(heard[t].values()) - t) / 1e6 if len(heard[t]) == len(names) else np.inf for t in stamps]
    )
    answered, led = ms[np.isfinite(ms)], np.array([stamp in followed for stamp in stamps])
    figures = {
        "ros": ros,
        "outputs": outputs,
        "frames": len(ms),
        "sent_hz": round(rate, 2),
        "unanswered": len(ms) - len(answered),
        "with_waypoints": int(led.sum()),
        # A stop is no success, and may have cost no planning.
        f"within_{LIMIT_MS}_ms": round(float(np.mean(led & (ms <= LIMIT_MS))), 4),
        **{f"answered_p{p}_ms": round(float(np.percentile(answered, p)), 1) for p in (50, 99, 100)},
    }
    print(json.dumps(figures), flush=True)


def memory(folder: Path, frames: int, bag: str) -> None:
    """Small frames from a bag to a bag. The same model works at their size, and plans on every frame."""
    size = 64, 48
    small = [
        {name: cv2.resize(one, size, interpolation=cv2.INTER_NEAREST) for name, one in frame.items()}
        for frame in _frames(folder)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        with recording(source := Path(scratch, f"in.{bag}")) as sink:
            for topic in RGB, DEPTH:
                sink.advertise(topic, IMAGE)
            for stamp, frame in islice(zip(count(10**9, 10**9 // RATE), cycle(small)), frames):
                sink.send(RGB, image(header(stamp, "camera"), frame["rgb"]), stamp)
                sink.send(DEPTH, depth_image(header(stamp, "camera"), frame["depth"]), stamp)
        model = shutil.copytree(folder / "model", Path(scratch, "model"))
        manifest = json.loads((model / "model.json").read_text())
        (model / "model.json").write_text(json.dumps(manifest | {"size": size}))
        outputs = {"bag": f"out.{bag}", "video": "out.mp4"}
        robot = {
            "source": source.name,
            "models": "model",
            "engine": "openvino-fp32",
            "outputs": outputs,
            "threads": 1,
            **_TRAIL,
            "trail": {"resolution_m": 0.2},
        }
        Path(scratch, "robot.yaml").write_text(yaml.safe_dump(robot))
        subprocess.run([sys.executable, "-m", "benchmarks.robot", "watch", scratch], check=True)


def watch(folder: Path) -> None:
    """In a fresh process, reads the resident memory after every thousandth frame."""
    resident, counter, work = {}, count(1), SegmentationStage.__call__

    def counted(*arguments) -> None:
        work(*arguments)
        if (number := next(counter)) % 1000 == 0:
            resident[number] = (
                int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
            )

    with mock.patch.object(SegmentationStage, "__call__", counted):
        done = fieldsense.run(folder / "robot.yaml")
    first, *_, last = resident.values()
    figures = {
        "frames": done.done["segmentation"],
        "mb": {
            number: round(mb, 1) for number, mb in resident.items() if number == 1000 or number % 10000 == 0
        },
        "last_mb": round(last, 1),
        "growth": round(last / first - 1, 4),
        "seconds": round(done.seconds),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["model", "latency", "memory", "camera", "watch"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ros", choices=["ros1", "ros2"], default="ros1")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--outputs", default="path,grid,labels", help="those that `latency` listens to")
    parser.add_argument("--frames", type=int, default=50000)
    parser.add_argument("--bag", choices=["mcap", "bag"], default="mcap")
    given = parser.parse_args()
    if given.job in ("latency", "camera"):
        (latency if given.job == "latency" else camera)(given.folder, given.ros, given.seconds, given.outputs)
    elif given.job == "memory":
        memory(given.folder, given.frames, given.bag)
    else:
        (make_model if given.job == "model" else watch)(given.folder)
