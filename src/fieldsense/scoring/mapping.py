"""Mapping a data set's posed frames, and saying what is wrong with them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.localization.layout import Frame, LocalizationData
from fieldsense.datasets.probing import depth_fault, median_depth, spread
from fieldsense.datasets.samples import some
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.mapping.agreement import Agreement
from fieldsense.mapping.atlas import Atlas
from fieldsense.mapping.diagnosis import Diagnosis, Pair
from fieldsense.mapping.features import Floats, dot, dot_px, feature_size
from fieldsense.mapping.mapper import build, learn_basis, thinned
from fieldsense.mapping.views import View
from fieldsense.reports.progress import tracked
from fieldsense.reports.tables import counted
from fieldsense.runtime.localization.lens import camera_for
from fieldsense.sensors.sizes import Size, size_of
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sequences import Shot

_PROBES, _STRIDES = 16, (27, 9, 3, 1)
_LEAST_PAIRS, _LEAST_POINTS = 3, 16
_MISLEADING_DOTS = 20
"""Two visits to a place may differ by this much, and neighbouring frames by a third of it."""
_SOME_REVISITS = 85
"""The percentile that counts. The worst few may be look-alikes, and not one place."""


@dataclass
class Findings:
    """Errors are in pixels of the stored frames. `errors` stop mapping."""

    neighbours_px: float | None = None
    revisits_px: float | None = None
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def refuse(self) -> None:
        if self.errors:
            more = f" `fieldsense check` lists {len(self.errors) - 1} more." * (len(self.errors) > 1)
            raise InputError(self.errors[0] + more)


class Surveyor:
    """Works on the posed frames of `runs`, and adds to `found` as it goes.

    `movable` gives the pixels of a frame that are not to be mapped. `limit_px` is the largest error that
    two visits to a place may have.
    """

    def __init__(
        self,
        data: LocalizationData,
        runs: Sequence[Sequence[Shot]],
        size: Size | None = None,
        movable: Callable[[Frame], NDArray[np.bool_] | None] = lambda _: None,
        limit_px: float | None = None,
    ) -> None:
        self._data, self._movable, self.found = data, movable, Findings()
        self.shots = [shot for run in runs for shot in run if shot.world_from_camera is not None]
        self.first = self._first()
        frame = size_of(self.first.rgb)
        self.size, self._px = size or feature_size(frame), dot_px(frame)
        self._limit = limit_px / self._px if limit_px else _MISLEADING_DOTS

    def diagnose(self) -> None:
        """Compare neighbouring frames under the poses and the camera as given, and under others."""
        found, description = self.found, self._data.description
        if len(self.pairs) < _LEAST_PAIRS:
            found.warnings.append("Too few frames overlap for the poses and the camera to be checked.")
            found.errors += [self._no_camera(None)] * (not self.first.camera)
            return
        diagnosis = Diagnosis(self.pairs, description.poses)
        given, best = diagnosis.given, diagnosis.best(any_camera=not self.first.camera)
        camera = best.camera(camera_for(size_of(self.first.rgb), self.first.camera))
        before, after = (self._px * diagnosis.error(reading) for reading in (given, best))
        found.neighbours_px = before if self.first.camera else after
        lines = [best.poses.line] * (best.poses != given.poses)
        if not self.first.camera:
            found.errors.append(self._no_camera(camera))
        elif best != replace(given, poses=best.poses):
            lines.append(_camera_line(camera))
        limit_px = self._px * self._limit
        if lines and after <= limit_px / 3:
            depth = " Or else the depth's scale is wrong." * (best.poses.scale != given.poses.scale)
            clear = before > 2 * after and (best.poses != given.poses or before > limit_px / 8)
            grave = clear or before > limit_px / 3
            (found.errors if grave else found.warnings).append(
                f"The poses and the camera miss the images by {before:.1f} px, and by {after:.1f} with "
                f"this in {description.path}: {' and '.join(f'`{line}`' for line in lines)}.{depth}"
            )
        elif found.neighbours_px > limit_px / 3:
            found.errors.append(
                f"The poses miss the images by {found.neighbours_px:.1f} px between neighbouring frames, "
                "and no other convention fits. Give the camera's own poses, at the frames' stamps."
            )

    def read_all(self, shots: Sequence[Shot]) -> None:
        """Only to find faults in their files."""
        for _ in tracked(map_ahead(self._frame, shots, cores()), len(shots), "Reading"):
            pass

    def atlas(
        self, spacing: float, look: Callable[[Frame], Floats] | None = None, start: Atlas | None = None
    ) -> tuple[Atlas, list[Shot]] | None:
        """The map, after any that it adds to, and the shots of its own views."""
        reach_m = Diagnosis(self.pairs, self._data.description.poses).reach_m() or 1
        poses = np.array([shot.world_from_camera for shot in self.shots])
        shots = [self.shots[index] for index in thinned(poses, reach_m, spacing)]
        basis = start.basis if start else learn_basis(filter(None, map(self._probe, self._probed)))

        def packed(shot: Shot) -> tuple[Shot, View, Floats, float | None] | None:
            if not (frame := self._frame(shot)):
                return None
            depth_m = None if frame.depth_m is None else median_depth(frame.depth_m)
            return shot, self._view(shot, frame).packed(basis), look(frame) if look else np.zeros(0), depth_m

        made = [one for one in tracked(map_ahead(packed, shots, cores()), len(shots), "Mapping") if one]
        if not made:
            return None
        kept, views, looks, depths_m = zip(*made, strict=True)
        if (sensor := self._data.depth_sensor([kept])) and (
            fault := depth_fault(sensor, list(filter(None, depths_m)), self._data.description)
        ):
            self.found.errors.insert(0, fault)
        atlas = build(views, np.array(looks), basis, reach_m)
        usable = atlas.counts >= _LEAST_POINTS
        self._report_bare(
            [view.name for view, fine in zip(views, usable, strict=True) if not fine], len(views)
        )
        if not usable.any():
            return None
        atlas, shots = atlas.only(usable), [shot for shot, fine in zip(kept, usable, strict=True) if fine]
        return self._verified(start.joined(atlas) if start else atlas, shots, dot(views[0].camera))

    @cached_property
    def pairs(self) -> list[Pair]:
        """Frames from all over, each with the farthest of a few later ones that it can be matched to."""

        def paired(index: int) -> Pair | None:
            first, later = self._probe(index), [index + n for n in _STRIDES if index + n < len(self.shots)]
            own = (self._probe(at) for at in later if self.shots[at].sequence == self.shots[index].sequence)
            pairs = (Pair.of(first, second) for second in own if first and second)
            return next(filter(None, pairs), None)

        return list(filter(None, map_ahead(paired, self._probed, cores())))

    @property
    def _probed(self) -> list[int]:
        return spread(range(len(self.shots)), _PROBES)

    def _verified(self, atlas: Atlas, shots: list[Shot], dot: float) -> tuple[Atlas, list[Shot]]:
        found, earlier = self.found, len(atlas.poses) - len(shots)
        names = ["the earlier map"] * earlier + [shot.title for shot in shots]
        agreement = Agreement.of(atlas, dot)
        if strays := agreement.strays(self._limit):
            found.warnings.append(
                f"Left out, as their poses contradict the images: {some(names[view] for view in strays)}."
            )
        agreement = agreement.without(strays)
        if jumps := agreement.pairs[~agreement.revisits & (agreement.errors > self._limit), 0].tolist():
            found.warnings.append(
                f"The poses jump, and the images do not, at {some(names[view] for view in jumps)}. "
                "The map will jump there too."
            )
        errors, pairs = agreement.errors[agreement.revisits], agreement.pairs[agreement.revisits]
        if len(errors) >= _LEAST_PAIRS:
            at = np.argsort(errors)[len(errors) * _SOME_REVISITS // 100]
            found.revisits_px = float(self._px * errors[at])
            fact = (
                f"Where a place is seen again, the poses miss the images by {found.revisits_px:.0f} px, as "
                f"between {names[pairs[at, 0]]} and {names[pairs[at, 1]]}."
            )
            if errors[at] > self._limit:
                found.errors.append(
                    f"{fact} They drift, or have no common origin. Give poses from SLAM with loop closure, "
                    "or if two places only look alike, raise `max_error_px` in the config file."
                )
            elif errors[at] > self._limit / 2:
                found.warnings.append(f"{fact} The map will be no more exact than that.")
        sound = ~np.isin(np.arange(len(names)), strays)
        error = dot * float(np.median(agreement.errors)) if len(agreement.errors) else dot
        own = [shot for shot, kept in zip(shots, sound[earlier:], strict=True) if kept]
        return replace(atlas.only(sound), error=error), own

    def _report_bare(self, names: Collection[str], views: int) -> None:
        cause = "They lack texture, or lack depth where the camera only turned on the spot"
        if len(names) == views:
            self.found.errors.append(
                f"No frame of {self._data.root} can be mapped. {cause}: add some that do not."
            )
        elif 10 * len(names) > views:
            self.found.warnings.append(
                f"{counted(len(names), 'frame')} cannot be mapped: {some(names)}. {cause}."
            )

    def _no_camera(self, fitted: Camera | None) -> str:
        line = _camera_line(fitted) if fitted else "camera: {fx: ..., fy: ..., cx: ..., cy: ...}"
        how = "Add its calibration, or else this estimate" if fitted else "Add a line"
        return f"{self._data.description.path} has no camera. {how}: `{line}`"

    def _first(self) -> Frame:
        for shot in self.shots[1:_PROBES]:
            with suppress(InputError):  # named when its turn comes
                return self._data.read(shot, only_rgb=True)
        return self._data.read(self.shots[0], only_rgb=True)

    def _frame(self, shot: Shot) -> Frame | None:
        try:
            return self._data.read(shot, self.size)
        except InputError as error:
            self.found.errors += [str(error)] * (str(error) not in self.found.errors)
            return None

    @cached_property
    def _probe(self) -> Callable[[int], View | None]:
        def view(index: int) -> View | None:
            frame = self._frame(self.shots[index])
            return self._view(self.shots[index], frame) if frame else None

        return cache(view)

    def _view(self, shot: Shot, frame: Frame) -> View:
        assert shot.world_from_camera is not None
        camera = camera_for(size_of(frame.rgb), frame.camera)
        return View.of(
            shot.title, shot.world_from_camera, camera, frame.rgb, frame.depth_m, self._movable(frame)
        )


def _camera_line(camera: Camera) -> str:
    lens = f", distortion: {list(camera.distortion)}" * any(camera.distortion)
    numbers = ", ".join(f"{key}: {getattr(camera, key):.1f}" for key in ("fx", "fy", "cx", "cy"))
    return f"camera: {{{numbers}{lens}}}"
