"""Posed frames as mapping sees them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.mapping.atlas import LEVELS
from fieldsense.mapping.features import Features, Floats, detect, evened, unit

_BESIDE_PX = 3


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
            grown = cv2.dilate(movable.view(np.uint8), np.ones((2 * _BESIDE_PX + 1,) * 2))
            features = features.only(_at(grown, features.pixels) == 0)
        own_m = np.zeros(len(features.pixels)) if depth_m is None else _at(depth_m, features.pixels)
        return cls(name, world_from_camera, camera, features, own_m)

    @property
    def rays(self) -> Floats:
        return self.camera.rays(self.features.pixels)

    @property
    def described(self) -> Floats:
        return unit(self.features.descriptors.astype(np.float32))

    def only(self, kept: NDArray[Any]) -> Self:
        return replace(self, features=self.features.only(kept), depth_m=self.depth_m[kept])

    def packed(self, basis: Floats) -> Self:
        """With its descriptors as a map stores them."""
        levels = np.rint(LEVELS * self.features.reduced(basis).descriptors).astype(np.int8)
        return replace(self, features=replace(self.features, descriptors=levels))


def _at(values: NDArray[Any], pixels: Floats) -> NDArray[Any]:
    columns, rows = np.rint(pixels).astype(int).clip(0, np.subtract(values.shape[1::-1], 1)).T
    return values[rows, columns]
