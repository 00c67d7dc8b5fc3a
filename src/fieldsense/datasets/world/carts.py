"""Carts on and beside the trail, parked or rolling, and the exact flow of a view that holds them."""

from typing import NamedTuple

import numpy as np

from fieldsense.datasets.world.materials import Material
from fieldsense.datasets.world.solids import BALL, CYLINDER, Floats, Solids
from fieldsense.datasets.world.trail import Trail
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose

# The profile, the centre and the three semi-axes of a body, a cabin and two axles, for a cart that faces x.
_PARTS = (
    (BALL, (0, 0, 0.45), ((0.62, 0, 0), (0, 0.4, 0), (0, 0, 0.3))),
    (CYLINDER, (-0.1, 0, 0.78), ((0.3, 0, 0), (0, 0.26, 0), (0, 0, 0.2))),
    *((CYLINDER, (x, 0, 0.18), ((0, 0, 0.18), (0.18, 0, 0), (0, 0.42, 0))) for x in (-0.36, 0.36)),
)


class Carts(NamedTuple):
    """All alike but for their paint, which says nothing of whether they roll."""

    position: Floats  # (N, 3)
    heading: Floats  # (N,)
    speed: Floats  # (N,), in m/s
    tint: Floats  # (N,)

    @property
    def velocity(self) -> Floats:
        return self.speed[:, None] * np.column_stack(
            [np.cos(self.heading), np.sin(self.heading), 0 * self.heading]
        )

    def after(self, seconds: float) -> "Carts":
        return self._replace(position=self.position + seconds * self.velocity)

    def solids(self) -> Solids:
        """Cart by cart, each with as many."""
        profiles, centres, axes = (np.array(column, float) for column in zip(*_PARTS, strict=True))
        cos, sin, count = np.cos(self.heading), np.sin(self.heading), len(self.heading)
        turns = np.zeros((count, 1, 3, 3))
        turns[:, 0, :2, :2], turns[..., 2, 2] = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1), 1
        return Solids(
            ((turns @ centres[..., None])[..., 0] + self.position[:, None]).reshape(-1, 3),
            (turns @ axes.mT).reshape(-1, 3, 3),
            np.tile(profiles, (count, 1)).astype(np.float32),
            np.full(count * len(_PARTS), Material.PAINT),
            self.tint.repeat(len(_PARTS)).astype(np.float32),
        )


def place_carts(trail: Trail, x: float, rng: np.random.Generator, count: int = 4) -> Carts:
    """From 3.5 to 8 m past `x`, facing any way. Half of them roll, at 0.6 to 1.5 m/s."""
    along = x + np.linspace(3.5, 8, count) + rng.uniform(-0.3, 0.3, count)
    aside = rng.choice([-1, 1]) * (-1) ** np.arange(count) * rng.uniform(0.3, 1.6, count)
    position = np.column_stack([along, trail.centre(along)[0] + aside, np.zeros(count)])
    speed = rng.permutation(np.arange(count) % 2) * rng.uniform(0.6, 1.5, count)
    return Carts(position, rng.uniform(0, 2 * np.pi, count), speed, rng.random(count))


def exact_flow(points: Floats, moved: Floats, camera: Camera, world_from_previous: Pose) -> Floats:
    """(H, W, 2) to the previous frame, of (H, W, 3) world points that have `moved` so far since."""
    seen = (points - moved - world_from_previous[:3, 3]) @ world_from_previous[:3, :3] @ camera.matrix.T
    return (seen[..., :2] / seen[..., 2:] - np.indices(points.shape[1::-1]).T).astype(np.float32)
