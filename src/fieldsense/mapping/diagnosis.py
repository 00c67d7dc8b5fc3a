"""Which way of reading the poses, and which camera, make pairs of frames agree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import poselib

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.conventions import Convention
from fieldsense.geometry.poses import Pose, inverse
from fieldsense.mapping.features import Floats, dot, dot_px, match
from fieldsense.mapping.overlay import stays
from fieldsense.mapping.triangulation import best_nearness, lines, misses
from fieldsense.mapping.views import View

_SURE = 24
_SOUND_DOTS, _BETTER = 0.6, 0.7
"""A change is proposed when the error is above the first, and the change leaves at most this share of it."""
_ALIKE_DOTS = 0.1
_UNITS = 0.001, 0.01, 0.1, 10, 100, 1000


class Pair(NamedTuple):
    """Two views, cut down to the features that their images alone show to be the same, in one order."""

    first: View
    second: View

    @classmethod
    def of(cls, first: View, second: View) -> Self | None:
        own, other = match(first.described, second.described)
        moved = ~stays(first, second, own, other)  # the rest fit any pose of a camera that stands
        own, other = own[moved], other[moved]
        if len(own) < _SURE:
            return None
        assert first.camera.size
        ideal = [v.rays[at] * (v.camera.fx, v.camera.fy) for v, at in ((first, own), (second, other))]
        search = {
            "max_epipolar_error": dot_px(first.camera.size),
            "min_iterations": 50,
            "max_iterations": 2000,
        }
        agree = np.array(poselib.estimate_fundamental(*ideal, search)[1]["inliers"], bool)
        if agree.sum() < max(_SURE, len(own) / 3):
            return None
        return cls(first.only(own[agree]), second.only(other[agree]))


@dataclass(frozen=True)
class Reading:
    """How to take the poses and the camera. `zoom` is a factor on the focal lengths."""

    poses: Convention
    zoom: float = 1
    centred: bool = False

    def camera(self, given: Camera) -> Camera:
        assert given.size
        centre = {"cx": (given.size[0] - 1) / 2, "cy": (given.size[1] - 1) / 2} if self.centred else {}
        return given.model_copy(update={"fx": self.zoom * given.fx, "fy": self.zoom * given.fy, **centre})


class Diagnosis:
    """The pairs' poses were read as `given` says."""

    def __init__(self, pairs: Sequence[Pair], given: Convention) -> None:
        self._pairs, self.given = pairs, Reading(given)

    def error(self, reading: Reading) -> float:
        """The usual reprojection error, in dots."""
        errors = []
        for pair, (rays, others, motion) in zip(self._pairs, self._read(reading), strict=True):
            missed = np.linalg.norm(misses(rays, pair.first.depth_m, others, motion), axis=1)
            errors.append(np.median(missed) / dot(reading.camera(pair.first.camera)))
        # A mean, since a mistake may show only where the path bends. Stray poses are left out of it.
        return float(np.mean(np.sort(errors)[: round(0.8 * len(errors))]))

    def reach_m(self) -> float | None:
        """The usual distance to what the frames show. None if they have neither depth nor parallax."""
        depths_m = []
        for pair, (rays, others, motion) in zip(self._pairs, self._read(self.given), strict=True):
            if (measured := pair.first.depth_m[pair.first.depth_m > 0]).size:
                depths_m.append(np.median(measured))
            elif nearness := np.median(best_nearness(*lines(rays, others, motion))):
                depths_m.append(1 / nearness)
        return float(np.median(depths_m)) if depths_m else None

    def best(self, any_camera: bool = False) -> Reading:
        """The given reading, unless another fits clearly better. `any_camera`: the given one is a guess."""
        best = self.given
        for _ in range(3):  # one mistake may hide another
            if (error := self.error(best)) < _SOUND_DOTS and not any_camera:
                break
            changed = self._simplest([self._simplest(kind) for kind in self._changes(best) if kind])
            if self.error(changed) >= error * (1 if any_camera and changed.poses == best.poses else _BETTER):
                break
            best = changed
        return best

    def tells_focal_length(self, reading: Reading) -> bool:
        """Along a straight line, any fits as well as another."""
        others = (self.error(replace(reading, zoom=reading.zoom * factor)) for factor in (0.7, 1.4))
        return min(others) > self.error(reading) / _BETTER + _ALIKE_DOTS

    def _simplest(self, readings: Sequence[Reading]) -> Reading:
        """Of those that fit as well as any, the one that departs least from the default."""
        errors = [self.error(reading) for reading in readings]
        fitting = [
            (e, one) for e, one in zip(errors, readings, strict=True) if e <= min(errors) + _ALIKE_DOTS
        ]
        return min(fitting, key=lambda pair: (len(pair[1].poses.model_dump(exclude_defaults=True)), pair[0]))[
            1
        ]

    def _changes(self, reading: Reading) -> list[list[Reading]]:
        poses = reading.poses
        kinds = [
            [replace(reading, poses=other) for other in Convention.every(poses.scale)],
            list(
                filter(self.tells_focal_length, (self._zoomed(reading, centred) for centred in (False, True)))
            ),
        ]
        if any(pair.first.depth_m.any() for pair in self._pairs):  # only depth tells the scale
            factors = [*_UNITS, *np.geomspace(0.2, 5, 33).tolist()]
            scales = [float(f"{poses.scale * factor:.3g}") for factor in factors]
            kinds.append([replace(reading, poses=poses.model_copy(update={"scale": s})) for s in scales])
        return kinds

    def _zoomed(self, reading: Reading, centred: bool) -> Reading:
        for reach in 4, 1.26, 1.04:
            zooms = reading.zoom * np.geomspace(1 / reach, reach, 13)
            reading = min((Reading(reading.poses, zoom, centred) for zoom in zooms.tolist()), key=self.error)
        return reading

    def _read(self, reading: Reading) -> Iterator[tuple[Floats, Floats, Pose]]:
        for pair in self._pairs:
            first, second = (reading.poses.read(self.given.poses.write(v.world_from_camera)) for v in pair)
            rays = [reading.camera(view.camera).rays(view.features.pixels) for view in pair]
            yield rays[0], rays[1], inverse(second) @ first
