"""A bag's frames or sound for `predict`, read just as `run` reads them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.robot.config import Frames, Timing
from fieldsense.robot.intake import AUDIO, Intake, main_first
from fieldsense.robot.readings import Frame
from fieldsense.robot.rig import Rig
from fieldsense.robot.sources import read_bag
from fieldsense.robot.stages.terrain import Listener
from fieldsense.runtime.terrain import TerrainClassifier, Window
from fieldsense.streams.bag import Bag
from fieldsense.streams.sequences import Shot, sequence_name
from fieldsense.streams.stamps import Gaps

_REMEDY = "--topic {sensor}={topic}"
_PATIENT = Timing(patience_s=0.5)


@dataclass(frozen=True, eq=False, kw_only=True)
class BagShot(Shot):
    frame: Frame


def bag_frames(
    path: Path,
    needs: Sequence[str],
    helpers: Sequence[str] = (),
    topics: Mapping[str, str] | None = None,
    scales: Mapping[str, float] | None = None,
) -> tuple[Frame, Iterator[Frame]]:
    """The first, for its cameras, and then all."""
    frames = _readings(path, needs, helpers, topics, scales)
    first = next(frames)
    return first, chain([first], frames)


def bag_shots(
    path: Path,
    helpers: Sequence[str] = (),
    topics: Mapping[str, str] | None = None,
    scales: Mapping[str, float] | None = None,
    trained: Camera | None = None,
) -> tuple[Frame, Iterator[BagShot]]:
    """As `bag_frames`, of those that have an RGB image."""
    (first, frames), gaps = bag_frames(path, ["rgb"], helpers, topics, scales), Gaps()
    return first, (
        BagShot(
            sequence_name(path),
            frame.name,
            {"rgb": path},
            follows=not gaps.before(frame.stamp_ns / 1e9),
            world_from_camera=frame.odom_from_camera(trained),
            stamp=Decimal(frame.name),
            camera=frame.cameras.get("rgb"),
            frame=frame,
        )
        for frame in frames
        if "rgb" in frame.images
    )


def bag_windows(model: TerrainClassifier, path: Path, topics: Mapping[str, str] | None) -> Iterator[Window]:
    return chain.from_iterable(map(Listener(model), _readings(path, [AUDIO], (), topics, None)))


def _readings(
    path: Path,
    needs: Sequence[str],
    helpers: Sequence[str],
    topics: Mapping[str, str] | None,
    scales: Mapping[str, float] | None,
) -> Iterator[Any]:
    """At least one `Frame`, or `Chunk` if it `needs` audio. One of those sensors is enough."""
    sensors, empty = main_first([*needs, *helpers]), True
    intake = Intake(sensors, Rig(sensors[0], Frames()), _PATIENT, topics or {}, scales or {}, bool(helpers))
    with Bag(path) as bag:
        messages = read_bag(bag, intake, _REMEDY)
        intake.require(needs, path, _REMEDY)
        for message in messages:
            for reading in intake.push(message):
                empty = False
                yield reading
    if not (rest := intake.flush()) and empty:
        raise InputError(f"{path} has no {' or '.join(needs)} message. Check its recording.")
    yield from rest
