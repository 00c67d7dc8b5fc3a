"""`extract`: bags, written as a data set that is ready for labelling."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fieldsense.datasets.extracted import AUDIO, check_destination, difference
from fieldsense.datasets.layout import LABELS, SPLITS
from fieldsense.datasets.picking import Every
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.geometry.poses import Pose, mounted_pose
from fieldsense.streams.bag import Bag
from fieldsense.streams.messages import Topic
from fieldsense.streams.recording.frames import Recording
from fieldsense.streams.recording.poses import Placement
from fieldsense.streams.topics import IMAGE_SENSORS, SENSORS, candidates
from fieldsense.workflows.extraction.choice import choose_frames
from fieldsense.workflows.extraction.source import Settings, Source, Written, write_terrain
from fieldsense.workflows.options import names

_TASKS = {
    "segmentation": IMAGE_SENSORS,
    "motion": ("rgb", "depth"),
    "localization": ("rgb", "depth"),
    "terrain": (),
}
"""With the cameras that each can use."""


@dataclass(frozen=True)
class Contents:
    """What a bag holds. `sensors` has the topics that could be each."""

    path: Path
    ros_version: int
    seconds: float
    topics: list[Topic]
    sensors: dict[str, list[str]]


@dataclass(frozen=True)
class Extraction:
    """What `extract` found, and what it wrote of each bag."""

    bags: list[Contents]
    written: list[Written]

    @property
    def frames(self) -> int:
        return sum(one.frames for one in self.written)

    @property
    def failed(self) -> list[str]:
        """A sentence for each thing that could not be read."""
        return [failure for one in self.written for failure in one.failed]


def extract(
    bags: Path | str | Sequence[Path | str],
    out: Path | str | None = None,
    *,
    task: str = "segmentation",
    split: str = "train",
    classes: str | Sequence[str] | None = None,
    sensors: str | Sequence[str] | None = None,
    topics: Mapping[str, str] | None = None,
    tolerance: float = 0.05,
    every: int | str | None = None,
    varied: int | None = None,
    uncertain: int | None = None,
    model: Path | str | None = None,
    world: str | None = None,
    base: str | None = None,
    mount: str | Sequence[float] | None = None,
    rate: int | None = None,
    offset: float = 0,
    force: bool = False,
) -> Extraction:
    """Add the frames, poses and sound of ROS 1 or ROS 2 bags to the data set `out`. Without it, only look.

    Args:
        sensors: Of rgb, depth, nir, thermal, audio, odometry and those in `topics`. By default all that are
            found. The first camera names the frames: by default depth only if there is no other.
        topics: Sensor -> topic, where names do not tell.
        tolerance: The most seconds between the leading camera's frame and another's.
        every: A step in frames, or as in "2s" or "0.5m".
        varied: Keep so many frames, the least alike.
        uncertain: Keep so many frames, those that the segmentation `model` is least sure of.
        world: The tf frame to give poses in.
        base: The robot's own tf frame.
        mount: The camera on the base, where tf lacks it: x, y, z in metres, and yaw, pitch, roll in radians.
        rate: Samples a second, for sound with no audio_info.
        offset: Seconds to add to every stamp, for bags whose times overlap.
    """
    paths = [Path(bags)] if isinstance(bags, str | Path) else list(map(Path, bags))
    with ExitStack() as stack:
        opened = [stack.enter_context(Bag(path)) for path in paths]
        contents = list(map(_contents, opened))
        if out is None:
            return Extraction(contents, [])

        _check_options(task, split, tolerance, offset, paths)
        _check_choice(task, varied, uncertain, model)
        settings = Settings(
            out=Path(out),
            task=task,
            split=split,
            classes=names(classes),
            tolerance_s=tolerance,
            every=Every.parse(1 if every is None else every),
            placement=Placement(world, base, _mount(mount), shared=task == "localization"),
            rate=rate,
            offset_ns=round(offset * 1e9),
            force=force,
        )
        recordings = [_recording(bag, task, names(sensors), topics or {}) for bag in opened]
        if task == "terrain":
            if every or varied or uncertain or any(one.cameras for one in recordings):
                raise InputError(
                    "For terrain, only sound is taken. Leave out the cameras and choice of frames."
                )
            return Extraction(contents, [write_terrain(recording, settings) for recording in recordings])
        sources = [Source(recording, settings) for recording in recordings]
        _check_together(sources, settings)
        count = varied or uncertain
        kept = (
            choose_frames(sources, count, Path(model) if model else None) if count else [None] * len(sources)
        )
        return Extraction(contents, [source.write(only) for source, only in zip(sources, kept, strict=True)])


def _contents(bag: Bag) -> Contents:
    sensors = {sensor: found for sensor in SENSORS if (found := candidates(bag.topics, sensor))}
    topics = [bag.topics[name] for name in sorted(bag.topics)]
    return Contents(bag.path, bag.ros_version, bag.seconds, topics, sensors)


def _recording(bag: Bag, task: str, asked: list[str] | None, named: Mapping[str, str]) -> Recording:
    # Masks are drawn on the leading camera, and the others are brought to its view.
    usual = sorted(
        [*_TASKS[task], *named], key=lambda name: (name != "rgb", "depth" in name, name in IMAGE_SENSORS)
    )
    # Poses may not be needed, or may come from tf. So a doubt about odometry stops nothing here.
    posed = task != "terrain" and len(candidates(bag.topics, "odometry")) == 1
    sensors = list(dict.fromkeys([*(asked or [*usual, AUDIO]), *named, *["odometry"] * posed]))
    if odd := [name for name in sensors if name == LABELS or not re.fullmatch(r"\w[\w-]*", name)]:
        raise InputError(f"'{odd[0]}' cannot name a sensor. Use a plain word, as in --topic rear=TOPIC.")
    recording = Recording(bag, sensors, named)
    if not recording.cameras and task != "terrain":
        raise InputError(
            f"{bag.path} has no images for {', '.join(sensors)}. List its topics by leaving out --out, and "
            "name one with --topic rgb=TOPIC. For sound alone, give --task terrain."
        )
    sequence = task in ("motion", "localization")
    needed = [*(asked or ()), *["rgb"] * sequence, *[AUDIO] * (task == "terrain")]
    if missing := [name for name in needed if name not in recording.topics]:
        raise InputError(
            f"{bag.path}: no topic is known to be {missing[0]}. Give --topic {missing[0]}=TOPIC."
        )
    if sequence and recording.main != "rgb":
        raise InputError(f"For {task}, rgb leads. Put it first in --sensors.")
    return recording


def _check_options(task: str, split: str, tolerance: float, offset: float, paths: Sequence[Path]) -> None:
    if not paths:
        raise InputError("No bag was given. Give at least one.")
    for option, given, choices in ("--task", task, _TASKS), ("--split", split, SPLITS):
        if given not in choices:
            raise InputError(f"{option} cannot be {given} here. {suggestion(given, choices)}")
    for option, seconds in ("--tolerance", tolerance), ("--offset", offset):
        if not (math.isfinite(seconds) and seconds >= 0):
            raise InputError(f"{option} takes seconds, 0 or more, not {seconds}.")


def _check_choice(task: str, varied: int | None, uncertain: int | None, model: Path | str | None) -> None:
    counts = [count for count in (varied, uncertain) if count is not None]
    if len(counts) > 1 or any(count < 1 for count in counts):
        raise InputError("Give either --varied or --uncertain, with a number of frames above 0.")
    if (uncertain is None) != (model is None):
        raise InputError("--uncertain and --model go together, as in --uncertain 50 --model runs/forest.")
    if counts and task == "motion":
        raise InputError("A motion model needs frames that follow each other. Use --every, or nothing.")


def _check_together(sources: Sequence[Source], settings: Settings) -> None:
    """A data set has one camera, and its sequences a name each."""
    for index, source in enumerate(sources):
        check_destination(settings.out, source.document, source.path, settings.force)
        for other in sources[:index]:
            if not settings.force and (key := difference(other.document, source.document)):
                raise InputError(
                    f"{other.path} and {source.path} disagree on `{key}`. Give each an --out of its own, or "
                    "describe both as the first with --force."
                )
            if settings.task != "segmentation" and other.target == source.target:
                raise InputError(f"{other.path} and {source.path} would be one sequence. Rename one.")


def _mount(given: str | Sequence[float] | None) -> Pose | None:
    if given is None:
        return None
    try:
        x, y, z, *angles = numbers = list(map(float, given.split(",") if isinstance(given, str) else given))
        if len(angles) != 3 or not all(map(math.isfinite, numbers)) or max(map(abs, angles)) > math.tau:
            raise ValueError
    except ValueError:
        raise InputError(
            f"--mount takes X,Y,Z in metres and YAW,PITCH,ROLL in radians, not {given}. "
            "For example: 0.2,0,0.6,0,0.17,0"
        ) from None
    return mounted_pose([x, y, z], *angles)
