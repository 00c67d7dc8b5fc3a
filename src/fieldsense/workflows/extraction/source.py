"""One bag on its way into a data set."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fieldsense.datasets.extracted import AUDIO, adding, check_destination
from fieldsense.datasets.picking import Every
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.formats.flac import write_flac
from fieldsense.formats.images import write_exactly
from fieldsense.formats.outputs import write_atomically
from fieldsense.formats.ros_messages import jpeg_of
from fieldsense.geometry.camera import Camera
from fieldsense.reports.progress import tracked
from fieldsense.streams.messages import seconds
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.recording.frames import Recording
from fieldsense.streams.recording.poses import Placement, camera_path
from fieldsense.streams.recording.sound import stretches
from fieldsense.streams.sync import Matched
from fieldsense.streams.topics import candidates


@dataclass(frozen=True)
class Settings:
    out: Path
    task: str
    split: str
    classes: list[str] | None
    tolerance_s: float
    every: Every
    placement: Placement
    rate: int | None
    offset_ns: int
    force: bool

    def name(self, stamp_ns: int) -> str:
        return f"{seconds(stamp_ns + self.offset_ns):f}"


@dataclass
class Written:
    """What became of one bag, in `folder`. `world` is the frame of its poses, and `base` the robot's."""

    folder: Path
    topics: dict[str, str]
    world: str | None = None
    base: str | None = None
    poses: int = 0
    frames: int = 0
    sound_files: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    """How many frames were left out, by the reason."""
    warnings: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


class Source:
    """`document` is what it has to say in dataset.yaml, and `target` the folder of its sensors' folders."""

    def __init__(self, recording: Recording, settings: Settings) -> None:
        self.recording, self._settings, self.path = recording, settings, recording.bag.path
        sequence = self.path.resolve().name if self.path.is_dir() else self.path.stem
        self.target = settings.out / settings.split / ("" if settings.task == "segmentation" else sequence)
        self.camera_path = path = camera_path(recording, settings.placement)
        needed = (
            settings.task == "localization" or settings.every.unit == "m" or "odometry" in recording.named
        )
        if path.lack and needed:
            raise InputError(recording.damage or f"{self.path} gives no poses: {path.lack}")
        if path.lack and candidates(recording.bag.topics, "odometry"):
            recording.notes.append(f"{self.path} gives no poses: {path.lack}")
        if settings.placement.shared and "odom" in (path.world or ""):
            recording.notes.append(
                f"{self.path}: the poses are odometry, which drifts and starts anew in each run. Sequences "
                "must share one world, such as the map of a localiser or SLAM."
            )
        self.camera = recording.camera(recording.main)
        self.scales = {"depth": recording.depth_scale()} if "depth" in recording.cameras else {}
        self.document = self._document()
        self.damaged: list[str] = []
        """A sentence for each frame that could not be read while frames were chosen."""

    def stamp_ns(self, frame: Matched) -> int:
        return frame[self.recording.main].stamp_ns

    def name(self, stamp_ns: int) -> str:
        return self._settings.name(stamp_ns)

    def frames(self, title: str) -> Iterator[Matched]:
        recording, settings = self.recording, self._settings
        total = recording.bag.topics[recording.topics[recording.main]].count
        every = tracked(recording.frames(settings.tolerance_s), total, f"{title} {self.path.name}")
        return settings.every.thin(every, self.stamp_ns, self.camera_path.world_from_camera)

    def write(self, only: Collection[int] | None) -> Written:
        """With the frames of those stamps, or all."""
        recording, settings, poses = self.recording, self._settings, self.camera_path.world_from_camera
        done = Written(
            self.target, recording.topics, self.camera_path.world, self.camera_path.base, len(poses)
        )
        frames = (frame for frame in self.frames("Writing") if only is None or self.stamp_ns(frame) in only)
        first, last, posed = min(poses, default=0), max(poses, default=0), 0
        with adding(settings.out, self.target, self.path, settings.force) as addition:
            for result in map_ahead(partial(self._write_frame, addition.folder), frames, cores()):
                if isinstance(result, str):
                    done.failed.append(result)
                else:
                    done.frames, posed = done.frames + 1, posed + (first <= result <= last)
            if done.failed and not done.frames:
                raise InputError(done.failed[0])
            if poses and done.frames and not posed:
                done.failed.append(f"{self.path}: no frame lies within the poses' times. Check their clocks.")
            if AUDIO in recording.topics:
                _write_sound(recording, settings, addition.folder / AUDIO, done)
            stamped = {seconds(time + settings.offset_ns): pose for time, pose in poses.items()}
            addition.publish(self.document, stamped, last=recording.main)
        done.dropped, done.warnings = dict(recording.dropped), recording.notes
        done.failed += filter(None, [*self.damaged, recording.damage])
        return done

    def _write_frame(self, folder: Path, frame: Matched) -> int | str:
        """Its stamp, or else what is wrong with it."""
        name = self.name(self.stamp_ns(frame))
        try:
            pixels = {sensor: self.recording.pixels(message) for sensor, message in frame.items()}
        except InputError as error:
            return str(error)
        for sensor, message in frame.items():
            if jpeg := jpeg_of(message.body):
                write_atomically(folder / sensor / f"{name}.jpg", jpeg)
            else:
                write_exactly(folder / sensor, name, pixels[sensor])
        return self.stamp_ns(frame)

    def _document(self) -> dict[str, Any]:
        recording, mount = self.recording, self.camera_path.base_from_camera
        entries: dict[str, dict[str, Any]] = {name: {"scale": scale} for name, scale in self.scales.items()}
        for sensor in recording.cameras[1:]:
            entry = entries.setdefault(sensor, {})
            if self.camera and (own := recording.camera(sensor)) and not self.camera.same_view(own):
                entry["camera"] = _parameters(own)
            elif recording.first[sensor].frame_id == recording.first[recording.main].frame_id:
                continue
            remedy = (
                "Record its aligned topic" if sensor in self.scales else "See `fieldsense prepare --register`"
            )
            recording.notes.append(
                f"{self.path}: {sensor} is seen from another place than {recording.main}, which is not "
                f"corrected. {remedy}."
            )
        camera = _parameters(self.camera) if self.camera else {}
        if not camera:
            recording.notes.append(
                f"{self.path} gives no calibration for {recording.main}. Add `camera` to dataset.yaml."
            )
        elif mount is not None:
            camera["base_from_camera"] = (mount.round(9) + 0.0).tolist()
        keys = {"task": self._settings.task, "classes": self._settings.classes, "sensors": entries}
        placed = {"camera": camera, "base_frame": self.camera_path.base if camera else None}
        return {key: value for key, value in {**keys, **placed}.items() if value}


def write_terrain(recording: Recording, settings: Settings) -> Written:
    """Its sound alone, as recordings that await their label tracks."""
    path, done = recording.bag.path, Written(settings.out / settings.split, recording.topics)
    document = {"task": settings.task, **({"classes": settings.classes} if settings.classes else {})}
    check_destination(settings.out, document, path, settings.force)
    with adding(settings.out, settings.out, path, settings.force) as addition:
        _write_sound(recording, settings, addition.folder / settings.split, done)
        done.failed += filter(None, [recording.damage])
        if not done.sound_files:
            empty = f"{path}: {recording.topics[AUDIO]} holds no samples. Check the microphone's driver."
            raise InputError(next(iter(done.failed), empty))
        addition.publish(document, {}, last=settings.split)
    return done


def _write_sound(recording: Recording, settings: Settings, folder: Path, done: Written) -> None:
    try:
        for start_ns, rate, chunks in stretches(recording, settings.rate):
            write_flac(folder / f"{settings.name(start_ns)}.flac", chunks, rate)
            done.sound_files += 1
    except InputError as error:
        done.failed.append(str(error))


def _parameters(camera: Camera) -> dict[str, Any]:
    return camera.model_dump(mode="json", exclude_defaults=True)
