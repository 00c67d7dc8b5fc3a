"""What `bench` gives for frames, and the frames that it times."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.sensors.sizes import Size
from fieldsense.sensors.spec import Sensor


@dataclass(frozen=True)
class Timing:
    """Frames in to full-size answers out, through the Python call."""

    engine: str
    sensors: tuple[str, ...]
    median_ms: float
    p95_ms: float
    frames_per_s: float
    case: str = ""
    """What became of the frames, where that decides the time."""

    @classmethod
    def of(cls, engine: str, sensors: tuple[str, ...], times_ms: NDArray[np.float64]) -> Self:
        median, p95 = np.percentile(times_ms, (50, 95)).tolist()
        return cls(engine, sensors, median, p95, float(1000 / times_ms.mean()))


@dataclass(frozen=True)
class Bench:
    """The first timing is of what `load` would use, with all sensors."""

    model: str
    size: str
    threads: int
    timings: list[Timing]


def plausible_frame(sensor: Sensor, size: Size) -> NDArray[Any]:
    """Blotches in the sensor's own type and range. Pure noise would be left out as a dead sensor."""
    rng, (low, high) = np.random.default_rng(0), sensor.span
    shares = cv2.resize(rng.uniform(0.1, 0.9, (4, 6, sensor.channels)), size).reshape(*size[::-1], -1)
    if sensor.kind == "image":  # stereo needs texture
        shares = shares + cv2.resize(np.random.default_rng(1).uniform(-0.1, 0.1, (96, 128)), size)[..., None]
    values = low + (high - low) * shares
    return (values / (sensor.scale or 1) if sensor.dtype != "float32" else values).astype(sensor.dtype)
