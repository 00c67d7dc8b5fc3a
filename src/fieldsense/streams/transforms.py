"""The tf tree: where each frame is in its parent, fixed or in time."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.ros_messages import pose_of, stamp_ns
from fieldsense.geometry.conventions import Convention
from fieldsense.geometry.poses import Pose, between, inverse
from fieldsense.streams.messages import Message

_LONGEST_STEP_NS = 1_500_000_000
"""Nothing is interpolated across a longer silence."""
_BODY_FROM_OPTICAL = Convention(axes="ros").read(np.eye(4))


def frame_from_optical(name: str, base_from_frame: Pose | None) -> Pose:
    """An image's frame should be optical, but simulators and simple drivers often name the camera's body."""
    body = name.endswith("link")
    if base_from_frame is not None:
        _, y_up, z_up = base_from_frame[2, :3]
        body = z_up >= 0.5 or (body and y_up >= -0.5)
    return _BODY_FROM_OPTICAL if body and "optical" not in name else np.eye(4)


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
    A frame with several parents hangs from the latest, or with None from the one most often given.
    """

    def __init__(self, keep_s: float | None = 10.0) -> None:
        self._keep = None if keep_s is None else round(keep_s * 1e9)
        self._links: dict[str, _Link] = {}
        self._timed: dict[tuple[str, str], _Link] = {}
        """By child and parent, so that a word from another parent erases no history."""

    def add(self, message: Message) -> None:
        """A TFMessage, which is static if its topic is tf_static, or an Odometry or a TransformStamped."""
        for one in getattr(message.body, "transforms", [message.body]):
            time = None if message.topic.endswith("tf_static") else stamp_ns(one) or message.stamp_ns
            self.link(one.header.frame_id, one.child_frame_id, one, time)

    def link(self, parent: str, child: str, body: Any, time_ns: int | None) -> None:
        """`body` is a message with the child's pose in the parent. With no time it holds for ever."""
        parent, child = parent.lstrip("/"), child.lstrip("/")
        link = current = self._links.get(child)
        if link is None or link.parent != parent or link.static or time_ns is None:
            if child in self.chain(parent):
                return
            link = _Link(parent, static=time_ns is None)
            link = link if link.static else self._timed.setdefault((child, parent), link)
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
        if current is None or self._keep is not None or len(link.stamps) >= len(current.stamps):
            self._links[child] = link

    def other_parents(self, frame: str) -> list[str]:
        """Those that it had at times, beside the one that it hangs from."""
        above = self.chain(frame)[1:2]
        return [parent for child, parent in self._timed if child == frame and parent not in above]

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
