"""The tf tree: where each frame is in its parent, fixed or in time."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.ros_messages import pose_of, stamp_ns
from fieldsense.geometry.poses import Pose, between, inverse
from fieldsense.streams.messages import Message

_LONGEST_STEP_NS = 1_500_000_000
"""Nothing is interpolated across a longer silence."""


@dataclass
class _Link:
    """Messages become matrices only when asked for: most links of a robot never are."""

    parent: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    bodies: list[Any] = field(default_factory=list)

    def at(self, time: int | None, slack: int) -> Pose | None:
        if self.static or time is None:
            return pose_of(self.bodies[-1])
        after = bisect_left(self.stamps, time)
        if after < len(self.stamps) and self.stamps[after] == time:
            return pose_of(self.bodies[after])
        if 0 < after < len(self.stamps):
            start, end = self.stamps[after - 1 : after + 1]
            if end - start <= _LONGEST_STEP_NS:
                first, second = map(pose_of, self.bodies[after - 1 : after + 1])
                return between(first, second, (time - start) / (end - start))
        near = [
            i for i in (after - 1, after) if 0 <= i < len(self.stamps) and abs(self.stamps[i] - time) <= slack
        ]
        return pose_of(self.bodies[near[0]]) if near else None


class Transforms:
    """Holds `keep_s` seconds of each link, and starts afresh when time goes back.

    With None it holds everything, and ignores times that come again. A frame's leading slash is ignored.
    """

    def __init__(self, keep_s: float | None = 10.0) -> None:
        self._keep = None if keep_s is None else round(keep_s * 1e9)
        self._links: dict[str, _Link] = {}

    def add(self, message: Message) -> None:
        """A TFMessage, which is static if its topic is tf_static, or an Odometry or a TransformStamped."""
        for one in getattr(message.body, "transforms", [message.body]):
            time = None if message.topic.endswith("tf_static") else stamp_ns(one) or message.stamp_ns
            self.link(one.header.frame_id, one.child_frame_id, one, time)

    def link(self, parent: str, child: str, body: Any, time_ns: int | None) -> None:
        """`body` is a message with the child's pose in the parent. With no time it holds for ever."""
        parent, child = parent.lstrip("/"), child.lstrip("/")
        link = self._links.get(child)
        if link is None or link.parent != parent or link.static or time_ns is None:
            if child in self.chain(parent):
                return
            link = self._links[child] = _Link(parent, static=time_ns is None)
        time = time_ns or 0
        if self._keep is not None and link.stamps:
            gone = bisect_left(link.stamps, time - self._keep)
            if time < link.stamps[-1] - min(self._keep, _LONGEST_STEP_NS):  # time went back
                gone = len(link.stamps)
            del link.stamps[:gone], link.bodies[:gone]
        elif link.stamps and time < link.stamps[-1] - _LONGEST_STEP_NS:
            return
        place = bisect_left(link.stamps, time)
        if link.stamps[place : place + 1] != [time]:
            link.stamps.insert(place, time)
            link.bodies.insert(
                place, getattr(body, "transform", None) or getattr(body.pose, "pose", body.pose)
            )

    def chain(self, frame: str) -> list[str]:
        """The frame and those above it, up to its root."""
        frames = [frame.lstrip("/")]
        while link := self._links.get(frames[-1]):
            frames.append(link.parent)
        return frames

    def stamps(self, frame: str) -> list[int]:
        """The times at which a frame's place in its parent is known. A static one has none."""
        link = self._links.get(frame.lstrip("/"))
        return link.stamps if link and not link.static else []

    def moves(self, frame: str) -> bool:
        """Whether a frame's place in its parent changes. ROS 1 often repeats fixed ones on /tf."""
        link = self._links.get(frame.lstrip("/"))
        return link is not None and any(body != link.bodies[0] for body in link.bodies)

    def lookup(
        self, target: str, source: str, time_ns: int | None = None, slack_s: float = 0.0
    ) -> Pose | None:
        """`target_from_source` at a time, or the latest. None if they are not joined then.

        Where a link cannot be interpolated, its nearest pose within `slack_s` serves.
        """
        chains = self.chain(target), self.chain(source)
        shared = next((frame for frame in chains[1] if frame in chains[0]), None)
        if shared is None:
            return None
        poses = [np.eye(4), np.eye(4)]
        for side, chain in enumerate(chains):
            for frame in chain[: chain.index(shared)]:
                try:
                    step = self._links[frame].at(time_ns, round(slack_s * 1e9))
                except InputError:  # as from an odometer that has lost its way
                    return None
                if step is None:
                    return None
                poses[side] = step @ poses[side]
        return inverse(poses[0]) @ poses[1]
