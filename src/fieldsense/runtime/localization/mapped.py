"""The `fast` localiser: it finds a frame in the map, and then follows that frame's features."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.graph import Graph
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import inverse
from fieldsense.mapping.atlas import Atlas, separation
from fieldsense.mapping.features import Floats, Grey, detect, dot, evened, follow
from fieldsense.mapping.finding import Search
from fieldsense.mapping.solving import Fix, Sightings, solve
from fieldsense.runtime.localization.base import Localizer, Location
from fieldsense.runtime.manifest import LocalizationManifest
from fieldsense.sensors.alignment import check_calibration
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.sizes import resize, size_of
from fieldsense.sensors.spec import RGB

OUTPUTS = ("look",)
_LOOK_SIZE = 320, 240
_STILL_HELD, _FARTHEST = 0.6, 0.12
"""Features are found anew once less than this share of them agree, or the view has changed by this much."""
_FAIR_SUPPORT = 32
"""It has a quality of one half."""


@dataclass(frozen=True)
class _Trail:
    """The last frame that was matched to the map, and where its `pixels` were in the `last` one."""

    grey: Grey
    pixels: Floats
    anchor: Fix
    guesses: Floats
    last: Fix


def look_input(rgb: NDArray[np.uint8]) -> dict[str, NDArray[np.uint8]]:
    return {"frame": np.asarray(cv2.resize(rgb, _LOOK_SIZE, interpolation=cv2.INTER_AREA), np.uint8)[None]}


class MapLocalizer(Localizer):
    def __init__(
        self, manifest: LocalizationManifest, graph: Graph, atlas: Atlas, camera: Camera | None = None
    ) -> None:
        super().__init__(manifest, graph, camera)
        self.atlas = atlas

    def look(self, rgb: NDArray[np.uint8]) -> Floats:
        """What the place network makes of a frame."""
        return self.graph(look_input(rgb), OUTPUTS)[0][0]

    def _locate(
        self, rgb: NDArray[np.uint8], camera: Camera | None, past: _Trail | None
    ) -> tuple[Location, _Trail | None]:
        assert camera
        frame = size_of(rgb)
        check_calibration("rgb", frame, camera)
        rgb = resize(rgb, RGB, working_size(frame, self.manifest.size))
        camera, grey = camera.resized(frame).resized(size_of(rgb)), evened(rgb)

        trail = self._followed(past, grey, camera) if past and past.grey.shape == grey.shape else None
        if not (trail and _fresh(trail)):
            features = detect(grey).reduced(self.atlas.basis)
            search = Search(self.atlas, camera.rays(features.pixels), features.descriptors, dot(camera), {})
            guess = trail or past
            fix = search.near(guess.last) if guess else None
            if not (fix or trail):
                fix, past = search.anywhere(self.look(rgb)), None  # it may have been carried here
            trail = _anchored(grey, features.pixels, fix) if fix else trail
        if not trail:
            return Location(), None
        pose, support = trail.last.world_from_camera, trail.last.support
        held = trail.guesses[np.unique(trail.last.agreeing.features)]
        return Location(
            state="tracked" if past else "found",
            world_from_camera=pose.copy(),
            previous_from_current=inverse(past.last.world_from_camera) @ pose if past else None,
            quality=support / (support + _FAIR_SUPPORT),
            covariance=np.asarray(trail.last.covariance, float),
            landmarks=((held + 0.5) * np.divide(frame, size_of(rgb)) - 0.5).astype(np.float32),
        ), trail

    def _followed(self, past: _Trail, grey: Grey, camera: Camera) -> _Trail | None:
        """Always from the anchor's own picture, so that no error adds up."""
        pixels, held = follow(past.grey, grey, past.pixels, past.guesses)
        seen = past.anchor.agreeing
        if not (fix := solve(self.atlas, camera.rays(pixels), seen.only(held[seen.features]), dot(camera))):
            return None
        usual = np.median((pixels - past.pixels)[held], axis=0)
        return replace(past, guesses=np.where(held[:, None], pixels, past.pixels + usual), last=fix)


def _anchored(grey: Grey, pixels: Floats, fix: Fix) -> _Trail:
    used, places = np.unique(fix.agreeing.features, return_inverse=True)
    fix = replace(fix, agreeing=Sightings(places, fix.agreeing.points))
    return _Trail(grey, pixels[used], fix, pixels[used], fix)


def _fresh(trail: _Trail) -> bool:
    anchor, last = trail.anchor, trail.last
    moved = separation(anchor.world_from_camera, last.world_from_camera, anchor.reach_m)
    return bool(moved < _FARTHEST) and last.support >= _STILL_HELD * anchor.support
