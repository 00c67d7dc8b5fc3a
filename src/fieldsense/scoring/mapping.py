"""Mapping a data set's posed frames, and saying what is wrong with them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.localization.layout import Frame, LocalizationData
from fieldsense.datasets.probing import depth_fault, median_depth, spread
from fieldsense.datasets.samples import some
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.mapping.agreement import Agreement
from fieldsense.mapping.atlas import Atlas
from fieldsense.mapping.diagnosis import Diagnosis, Pair
from fieldsense.mapping.features import Floats, dot, feature_size
from fieldsense.mapping.mapper import build, learn_basis, thinned
from fieldsense.mapping.overlay import find_overlay, without_overlay
from fieldsense.mapping.views import View
from fieldsense.reports.progress import tracked
from fieldsense.reports.tables import counted
from fieldsense.runtime.localization.lens import camera_for
from fieldsense.scoring.pose_checks import PoseCheck
from fieldsense.sensors.sizes import Size, size_of
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sequences import Shot

_PROBES, _STRIDES = 16, (27, 9, 3, 1)
_LEAST_POINTS = 16
_PARKED = 0.002
"""A frame within so many metres and radians of another shows nothing about the poses."""


class Surveyor:
    """Works on the posed frames of `runs`, and adds to `found` as it goes.

    `movable` gives the pixels of a frame that are not to be mapped. `limit_px` is as in `PoseCheck`.
    """

    def __init__(
        self,
        data: LocalizationData,
        runs: Sequence[Sequence[Shot]],
        size: Size | None = None,
        movable: Callable[[Frame], NDArray[np.bool_] | None] = lambda _: None,
        limit_px: float | None = None,
    ) -> None:
        self._data, self._movable = data, movable
        self._runs = {shot: number for number, run in enumerate(runs) for shot in run}
        self.shots = [shot for shot in self._runs if shot.world_from_camera is not None]
        self._moving, self.first = self._thinned(1, _PARKED), self._first()
        self.size = size or feature_size(size_of(self.first.rgb))
        self._check = PoseCheck(data.description, size_of(self.first.rgb), limit_px)
        self.found = self._check.found

    def diagnose(self) -> None:
        self._check.neighbours(self.pairs, self.first.camera)

    def read_all(self, shots: Sequence[Shot]) -> None:
        """Only to find faults in their files."""
        for _ in tracked(map_ahead(self._frame, shots, cores()), len(shots), "Reading"):
            pass

    def atlas(
        self, spacing: float, look: Callable[[Frame], Floats] | None = None, start: Atlas | None = None
    ) -> tuple[Atlas, list[Shot]] | None:
        """The map, after any that it adds to, and the shots of its own views."""
        reach_m = Diagnosis(self.pairs, self._data.description.poses).reach_m() or 1
        shots = self._thinned(reach_m, spacing)
        overlay = self._overlay
        basis = start.basis if start else learn_basis(filter(None, map(self._probe, self._probed)))

        def packed(shot: Shot) -> tuple[Shot, View, Floats, float | None] | None:
            if not (frame := self._frame(shot)):
                return None
            depth_m = None if frame.depth_m is None else median_depth(frame.depth_m)
            view = without_overlay(self._view(shot, frame), overlay).packed(basis)
            return shot, view, look(frame) if look else np.zeros(0), depth_m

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

        shots, overlay = self._moving, self._overlay

        def paired(index: int) -> Pair | None:
            later = (index + n for n in _STRIDES if index + n < len(shots))
            own = (self._probe(at) for at in later if shots[at].sequence == shots[index].sequence)
            first = self._probe(index)
            pairs = (Pair.of(without_overlay(first, overlay), second) for second in own if first and second)
            return next(filter(None, pairs), None)

        return list(filter(None, map_ahead(paired, self._probed, cores())))

    @cached_property
    def _overlay(self) -> NDArray[np.bool_]:
        return find_overlay(list(filter(None, map_ahead(self._probe, self._probed, cores()))))

    @property
    def _probed(self) -> list[int]:
        return spread(range(len(self._moving)), _PROBES)

    def _thinned(self, reach_m: float, spacing: float) -> list[Shot]:
        poses = np.array([shot.world_from_camera for shot in self.shots])
        return [self.shots[index] for index in thinned(poses, reach_m, spacing)]

    def _verified(self, atlas: Atlas, shots: list[Shot], dot: float) -> tuple[Atlas, list[Shot]]:
        earlier = len(atlas.poses) - len(shots)
        names = ["the earlier map"] * earlier + [shot.title for shot in shots]
        agreement = Agreement.of(atlas, np.array([-1] * earlier + [self._runs[shot] for shot in shots]), dot)
        strays = self._check.views(agreement, names)
        agreement = agreement.without(strays)
        sound = ~np.isin(np.arange(len(names)), strays)
        error = dot * float(np.median(agreement.errors)) if len(agreement.errors) else dot
        own = [shot for shot, kept in zip(shots, sound[earlier:], strict=True) if kept]
        if not own:
            self.found.errors.append(
                f"Every pose of {self._data.root} contradicts the images. Check their origin."
            )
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
            frame = self._frame(self._moving[index])
            return self._view(self._moving[index], frame) if frame else None

        return cache(view)

    def _view(self, shot: Shot, frame: Frame) -> View:
        assert shot.world_from_camera is not None
        camera = camera_for(size_of(frame.rgb), frame.camera)
        return View.of(
            shot.title, shot.world_from_camera, camera, frame.rgb, frame.depth_m, self._movable(frame)
        )
