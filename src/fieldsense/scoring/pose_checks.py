"""What to tell the user about poses and a camera that miss the images."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fieldsense.datasets.description import Description
from fieldsense.datasets.samples import some
from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.mapping.agreement import Agreement
from fieldsense.mapping.diagnosis import Diagnosis, Pair
from fieldsense.mapping.features import dot_px
from fieldsense.runtime.localization.lens import camera_for
from fieldsense.sensors.sizes import Size

_LEAST_PAIRS = 3
_MISLEADING_DOTS = 20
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


class PoseCheck:
    """Two visits to a place may differ by `limit_px`, and neighbouring frames by a third of it."""

    def __init__(self, description: Description, frame: Size, limit_px: float | None) -> None:
        self.found, self._description, self._frame, self._px = Findings(), description, frame, dot_px(frame)
        self._limit_px = limit_px or _MISLEADING_DOTS * self._px

    def neighbours(self, pairs: Sequence[Pair], camera: Camera | None) -> None:
        """Compare pairs of frames under the poses and the camera as given, and under others."""
        found, limit_px = self.found, self._limit_px / 3
        if len(pairs) < _LEAST_PAIRS:
            found.warnings.append(
                "Too few frames move and overlap for the poses and the camera to be checked."
            )
            found.errors += [self._no_camera(None)] * (not camera)
            return
        diagnosis = Diagnosis(pairs, self._description.poses)
        given, best = diagnosis.given, diagnosis.best(any_camera=not camera)
        fitted, told = best.camera(camera_for(self._frame, camera)), diagnosis.tells_focal_length(best)
        before, after = (self._px * diagnosis.error(reading) for reading in (given, best))
        found.neighbours_px = before if camera else after
        lines = [best.poses.line] * (best.poses != given.poses)
        if not camera:
            found.errors.append(self._no_camera(fitted if told else None))
        elif best != replace(given, poses=best.poses):
            lines.append(_camera_line(fitted))
        elif not told and after <= limit_px:
            found.warnings.append("The camera hardly turns, so its focal length cannot be checked.")
        if lines and after <= limit_px:
            depth = " Or else the depth's scale is wrong." * (best.poses.scale != given.poses.scale)
            clear = before > 2 * after and (best.poses != given.poses or before > limit_px / 3)
            (found.errors if clear or before > limit_px else found.warnings).append(
                f"The poses and the camera miss the images by {before:.1f} px, and by {after:.1f} with this "
                f"in {self._description.path}: {' and '.join(f'`{line}`' for line in lines)}.{depth}"
            )
        elif found.neighbours_px > limit_px:
            found.errors.append(_no_fit(found.neighbours_px))

    def views(self, agreement: Agreement, names: Sequence[str]) -> list[int]:
        """Judge a whole map. Gives the views to leave out."""
        found = self.found
        if strays := agreement.strays(self._limit_px / self._px):
            found.warnings.append(
                f"Left out, as their poses contradict the images: {some(names[view] for view in strays)}."
            )
        agreement = agreement.without(strays)
        errors_px, near = self._px * agreement.errors, ~agreement.revisits
        if near.sum() >= _LEAST_PAIRS and (usual := float(np.median(errors_px[near]))) > self._limit_px / 3:
            found.errors.append(_no_fit(usual))
        elif jumps := agreement.pairs[near & (errors_px > self._limit_px), 0].tolist():
            found.warnings.append(
                f"The poses jump, and the images do not, at {some(names[view] for view in jumps)}. "
                "The map will jump there too."
            )
        # Over the whole map; and between any two runs, of which a short one would hardly count in that.
        groups = [(np.flatnonzero(~near), _SOME_REVISITS), *((own, 50) for own in agreement.meetings())]
        telling = [
            own[np.argsort(errors_px[own])[len(own) * share // 100]]
            for own, share in groups
            if len(own) >= _LEAST_PAIRS
        ]
        if telling:
            at = max(telling, key=errors_px.__getitem__)
            self._revisits(float(errors_px[at]), *(names[view] for view in agreement.pairs[at]))
        return strays

    def _revisits(self, error_px: float, one: str, other: str) -> None:
        self.found.revisits_px = error_px
        fact = (
            f"Where a place is seen again, the poses miss the images by {error_px:.0f} px, "
            f"as between {one} and {other}."
        )
        if error_px > self._limit_px:
            self.found.errors.append(
                f"{fact} They drift, or have no common origin. Give poses from SLAM with loop closure, "
                "or if two places only look alike, raise `max_error_px` in the config file of `train`."
            )
        elif error_px > self._limit_px / 2:
            self.found.warnings.append(f"{fact} The map will be no more exact than that.")

    def _no_camera(self, fitted: Camera | None) -> str:
        line = _camera_line(fitted) if fitted else "camera: {fx: ..., fy: ..., cx: ..., cy: ...}"
        how = "Add its calibration, or else this estimate" if fitted else "Add its calibration"
        return f"{self._description.path} has no camera. {how}: `{line}`"


def _no_fit(error_px: float) -> str:
    return (
        f"The poses miss the images by {error_px:.1f} px between neighbouring frames, and no other "
        "convention fits. Give the camera's own poses, at the frames' stamps."
    )


def _camera_line(camera: Camera) -> str:
    lens = f", distortion: {list(camera.distortion)}" * any(camera.distortion)
    numbers = ", ".join(f"{key}: {getattr(camera, key):.1f}" for key in ("fx", "fy", "cx", "cy"))
    return f"camera: {{{numbers}{lens}}}"
