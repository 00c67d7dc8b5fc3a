"""One sequence of TUM RGB-D: rgb.txt, depth.txt and groundtruth.txt, each with times of its own."""

import re
from bisect import bisect_left
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from fieldsense.datasets.localization.base import Unsplit
from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.formats.trajectories import read_tum
from fieldsense.streams.sequences import Shot, in_order, interpolated

# fx, fy, cx, cy and the distortion of each Kinect's colour camera, to which depth is registered.
_CAMERAS = {
    "1": (517.3, 516.5, 318.6, 255.3, (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": (520.9, 521.0, 325.1, 249.7, (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": (535.4, 539.2, 320.1, 247.6, ()),
}
_APART_S = Decimal("0.02")
"""The most by which a frame's colour and depth may differ in time."""


class TumRgbd(Unsplit):
    title = "TUM RGB-D"
    signs = ("rgb.txt",)
    contents = ("rgb", "depth")

    def describe(self) -> dict[str, Any]:
        own: dict[str, Any] = {"sensors": {"depth": {"scale": 1 / 5000}}}
        if kinect := re.search(r"(?:freiburg|(?<![a-z])fr)([123])(?![0-9])", self.root.resolve().name):
            keys = "fx", "fy", "cx", "cy", "distortion"
            own["camera"] = dict(zip(keys, _CAMERAS[kinect[1]], strict=True), size=(640, 480))
        return own

    def shots(self, posed: bool) -> list[Shot]:
        depths = self._files("depth.txt") if (self.root / "depth.txt").exists() else {}
        times, frames, stamps = sorted(depths), {}, {}
        for time, path in self._files("rgb.txt").items():
            after = bisect_left(times, time)
            near = min(((abs(one - time), one) for one in times[max(after - 1, 0) : after + 1]), default=None)
            depth = {"depth": depths[near[1]]} if near and near[0] <= _APART_S else {}
            frames[path.stem], stamps[path.stem] = {"rgb": path, **depth}, time
        shots = [replace(s, stamp=stamps[s.name]) for s in in_order(self.root.resolve().name, frames)]
        if not posed:
            return shots
        if not (truth := self.root / "groundtruth.txt").exists():
            raise self.lacks(truth.name, "Those named validation have none: use another sequence.")
        return interpolated(shots, read_tum(truth))

    def _files(self, name: str) -> dict[Decimal, Path]:
        path, files = self.root / name, {}
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if text := line.partition("#")[0].strip():
                if not (row := re.fullmatch(r"([0-9]+(?:\.[0-9]*)?)\s+(.+)", text)):
                    raise InputError(f"{path}, line {number} should hold a time and a file. Correct it.")
                files[Decimal(row[1])] = self.root / row[2]
        return files
