"""Posed frames as mapping sees them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.mapping.atlas import LEVELS
from fieldsense.mapping.features import Features, Floats, detect, evened, unit

_EDGE = 0.1
"""Depth that varies by more than this share around a feature may belong to either side of an edge."""


@dataclass(frozen=True, eq=False)
class View:
    """`depth_m` is each feature's, and 0 where none was measured."""

    name: str
    world_from_camera: Pose
    camera: Camera
    features: Features
    depth_m: Floats

    @classmethod
    def of(
        cls,
        name: str,
        world_from_camera: Pose,
        camera: Camera,
        rgb: NDArray[np.uint8],
        depth_m: Floats | None = None,
        movable: NDArray[np.bool_] | None = None,
    ) -> Self:
        """Without the features that lie on or beside `movable` pixels."""
        features = detect(evened(rgb))
        if movable is not None:
            features = features.only(~_around(movable, features.pixels, 3).any(axis=1))
        if depth_m is None:
            return cls(name, world_from_camera, camera, features, np.zeros(len(features.pixels)))
        near = _around(depth_m, features.pixels, 1)
        flat = np.abs(near - near[:, 4:5]).max(axis=1, where=near > 0, initial=0) <= _EDGE * near[:, 4]
        return cls(name, world_from_camera, camera, features, near[:, 4] * flat)

    @property
    def rays(self) -> Floats:
        return self.camera.rays(self.features.pixels)

    @property
    def described(self) -> Floats:
        return unit(self.features.descriptors.astype(np.float32))

    def packed(self, basis: Floats) -> Self:
        """With its descriptors as a map stores them."""
        levels = np.rint(LEVELS * self.features.reduced(basis).descriptors).astype(np.int8)
        return replace(self, features=replace(self.features, descriptors=levels))


def _around(values: NDArray[np.generic], pixels: Floats, reach: int) -> NDArray[np.float32]:
    """(N, 9): at each pixel, which is the fifth, and `reach` from it each way."""
    steps = reach * (np.indices((3, 3)).reshape(2, 9).T - 1)
    places = (np.rint(pixels).astype(int)[:, None] + steps).clip(0, np.subtract(values.shape[1::-1], 1))
    return values[places[..., 1], places[..., 0]].astype(np.float32)
