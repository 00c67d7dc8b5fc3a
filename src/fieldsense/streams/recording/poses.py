"""Where a bag's camera was: its optical frame on the robot, and in the world."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.ros_messages import pose_of, stamp_ns
from fieldsense.geometry.poses import Pose
from fieldsense.streams.recording.frames import Recording
from fieldsense.streams.topics import candidates, transform_topics
from fieldsense.streams.transforms import Transforms, frame_from_optical

_BASES = "base_footprint", "base_link", "body"
"""The nearest to the ground first."""
_WORLDS = re.compile(r"odom|map|world|earth|vision")
_LEARNING_NS = 10 * 10**9
_RIGID = 0.005
"""In metres, and in radians."""


@dataclass(frozen=True)
class Placement:
    """What the user says. `mount` is `base_from_camera`. With `shared`, a map is preferred to odometry."""

    world: str | None = None
    base: str | None = None
    mount: Pose | None = None
    shared: bool = False


@dataclass
class CameraPath:
    base: str | None = None
    base_from_camera: Pose | None = None
    world: str | None = None
    world_from_camera: dict[int, Pose] = field(default_factory=dict)
    """By stamp, in order, at the rate of their source."""
    lack: str = ""
    """Why there are no poses, and the remedy."""


def camera_path(recording: Recording, placement: Placement) -> CameraPath:
    return _Tracer(recording, placement).path()


class _Tracer:
    def __init__(self, recording: Recording, placement: Placement) -> None:
        self._recording, self._placement = recording, placement
        info = recording.info(recording.main)
        self._camera = (recording.first[recording.main].frame_id or (info.frame_id if info else "")).lstrip(
            "/"
        )
        topic = recording.topics.get("odometry")
        self._odometry = recording.bag.first(topic) if topic else None
        stated = getattr(self._odometry and self._odometry.body, "child_frame_id", "")
        self._posed = (stated or placement.base or "").lstrip("/")
        """The frame whose pose the odometry gives."""
        self._bases = [name.lstrip("/") for name in ([placement.base] if placement.base else _BASES)]
        self._tree = Transforms(keep_s=None)
        self._read_tree()

    def path(self) -> CameraPath:
        base, base_from_camera = self._mount()
        world = self._world()
        if world:
            poses = self._from_tree(world)
        elif self._odometry and self._posed:
            world, poses = self._odometry.frame_id.lstrip("/"), self._from_odometry(self._odometry.topic)
        else:
            poses = {}
        return CameraPath(base, base_from_camera, world, poses, "" if poses else self._lack())

    def _read_tree(self) -> None:
        """Once the tree is known, the wheels and arms of the robot are passed over."""
        ends, start = [self._camera, self._posed, *self._bases], None
        images = self._recording.topics[self._recording.main]
        for message in self._recording.messages(transform_topics(self._recording.bag.topics, images)):
            if message.topic.endswith("tf_static"):
                self._tree.add(message)
                continue
            start = start or message.stamp_ns
            wanted = {frame for end in ends for frame in self._tree.chain(end)}
            for one in message.body.transforms:
                if message.stamp_ns < start + _LEARNING_NS or one.child_frame_id.lstrip("/") in wanted:
                    time = stamp_ns(one) or message.stamp_ns
                    self._tree.link(one.header.frame_id, one.child_frame_id, one, time)

    def _mount(self) -> tuple[str | None, Pose | None]:
        """The base, and the camera on it. Also settles which frame holds the optical one, and where."""
        bases = list(filter(None, [*self._bases, self._posed]))
        if self._placement.mount is not None:
            self._holder = self._bases[0] if self._placement.base else self._posed or "base_link"
            self._holder_from_optical = self._placement.mount
            return self._holder, self._placement.mount
        self._holder = self._camera
        joined = [name for name in bases if self._tree.lookup(name, self._camera) is not None]
        if self._placement.base and self._bases[0] not in joined:
            raise InputError(
                f"{self._recording.bag.path}: tf does not join '{self._camera}' to {self._bases[0]}. Give "
                f"--mount, or as --base one of: {', '.join(self._tree.chain(self._camera))}"
            )
        placed = self._tree.lookup(joined[0], self._camera) if joined else None
        self._holder_from_optical = frame_from_optical(self._camera, placed)
        if joined and not np.array_equal(self._holder_from_optical, np.eye(4)):
            self._recording.notes.append(
                f"{self._recording.bag.path}: the images' frame, {self._camera}, is taken to have x ahead "
                "and z up. If it has not, give --mount."
            )
        for name in joined:
            if (rigid := self._rigid(name)) is not None:
                return name, rigid @ self._holder_from_optical
        return None, None

    def _rigid(self, frame: str) -> Pose | None:
        """The holder's pose in a frame, if that never changes."""
        latest, times = self._tree.lookup(frame, self._holder), self._times(frame)
        poses = (self._tree.lookup(frame, self._holder, time) for time in times[:: len(times) // 97 + 1])
        moved = latest is None or any(
            pose is not None and abs(pose - latest).max() > _RIGID for pose in poses
        )
        return None if moved else latest

    def _times(self, frame: str) -> list[int]:
        """Those of the busiest link between a frame and the holder."""
        links = sorted({*self._tree.chain(frame)} ^ {*self._tree.chain(self._holder)})
        moving = [name for name in links if self._tree.moves(name)] or links
        return max(map(self._tree.stamps, moving), key=len, default=[])

    def _world(self) -> str | None:
        """The frame of tf to give poses in, unless they are the odometry's."""
        above = self._tree.chain(self._holder)[1:]
        if asked := (self._placement.world or "").lstrip("/"):
            if self._odometry and self._posed and asked == self._odometry.frame_id.lstrip("/"):
                return None
            if self._tree.lookup(asked, self._holder) is None:
                raise InputError(
                    f"{self._recording.bag.path}: tf does not join '{self._holder}' to {asked}. "
                    f"The frames above it are: {', '.join(above) or 'none'}."
                )
            return asked
        if "odometry" in self._recording.named:
            return None
        worlds = [name for name in above if _WORLDS.search(name) and self._times(name)]
        if self._placement.shared and (maps := [name for name in worlds if "odom" not in name]):
            return maps[0]
        joined = self._odometry and self._posed and self._tree.lookup(self._posed, self._holder) is not None
        return None if joined else next(iter(worlds), None)

    def _from_tree(self, world: str) -> dict[int, Pose]:
        self._recording.notes += [
            f"{self._recording.bag.path}: tf puts {frame} under {others[0]} too. Only its poses under "
            f"{parent} are used. Check that one node publishes it."
            for frame, parent in pairwise(self._tree.chain(self._holder))
            if (others := self._tree.other_parents(frame))
        ]
        poses = ((time, self._tree.lookup(world, self._holder, time)) for time in self._times(world))
        return {time: pose @ self._holder_from_optical for time, pose in poses if pose is not None}

    def _from_odometry(self, topic: str) -> dict[int, Pose]:
        poses: dict[int, Pose] = {}
        rigid, last = self._rigid(self._posed), -1
        for message in self._recording.messages([topic]):
            time = message.stamp_ns
            mount = self._tree.lookup(self._posed, self._holder, time) if rigid is None else rigid
            try:
                if mount is not None and time > last:
                    poses[last := time] = pose_of(message.body) @ mount @ self._holder_from_optical
            except InputError:  # an odometer that has lost its way sends zeros
                continue
        return poses

    def _lack(self) -> str:
        if not self._odometry and (found := candidates(self._recording.bag.topics, "odometry")):
            return f"{', '.join(found)} could be odometry. Choose one, as in --topic odometry={found[0]}"
        if not self._odometry:
            above = ", ".join(self._tree.chain(self._holder)[1:])
            more = f", or one of {above} as --world" * bool(above)
            return f"it has no odometry, and tf puts the camera in no map. Give --topic odometry=TOPIC{more}."
        if not self._posed:
            return f"{self._odometry.topic} does not say whose pose it is. Name that frame with --base."
        if self._tree.lookup(self._posed, self._holder) is None:
            return (
                f"{self._odometry.topic} gives the pose of {self._posed}, and tf does not join that to the "
                f"camera's frame '{self._holder}'. Give --mount X,Y,Z,YAW,PITCH,ROLL."
            )
        return f"{self._odometry.topic} holds no valid pose. Choose another with --topic odometry=TOPIC."
