"""A stretch of the world to drive: its bends are tighter, and obstacles lie on the trail and beside it."""

from functools import lru_cache

import numpy as np

from fieldsense.datasets.world.forest import STRIP_M
from fieldsense.datasets.world.materials import Material
from fieldsense.datasets.world.rendering import World
from fieldsense.datasets.world.solids import BALL, CYLINDER, Floats, Singles, Solids, join
from fieldsense.datasets.world.trail import HALF_WIDTH_M, Trail

TIGHTEST_M = 5.0
GAP_M = (1.15, 1.35)
"""The least and the most of the trail that an obstacle on it leaves free."""

# A boulder, a bush, a stump and a log: the profile, the material, and the least and most semi-axes along
# the trail, across it and upwards.
_KINDS = (
    (BALL, Material.STONE, (0.25, 0.25, 0.2), (0.5, 0.45, 0.4)),
    (BALL, Material.LEAVES, (0.3, 0.3, 0.3), (0.5, 0.5, 0.5)),
    (CYLINDER, Material.BARK, (0.12, 0.12, 0.15), (0.25, 0.25, 0.5)),
    (CYLINDER, Material.DEADWOOD, (0.14, 0.6, 0.14), (0.22, 1.1, 0.22)),
)


class BentTrail(Trail):
    """Its shortest wave swells until the tightest bend between x = 0 and `end_x` has TIGHTEST_M."""

    def __init__(self, rng: np.random.Generator, end_x: float) -> None:
        super().__init__(rng)
        x, (k, size, phase) = np.arange(0, end_x, 0.1), self._waves[-1]
        while self.radius(x).min() > TIGHTEST_M:
            size *= 1.002
            self._waves[-1] = k, size, phase

    def radius(self, x: Floats) -> Floats:
        """Of the centre line's bend at each `x`."""
        bend = sum(size * k * k * np.sin(k * x + phase) for k, size, phase in self._waves)
        return (1 + self.centre(x)[1] ** 2) ** 1.5 / np.maximum(np.abs(bend), 1e-9)


class Course(World):
    """For driving along x, from 0 to about `end_x`. To render quickly, the forest ends 20 to 40 m ahead."""

    def __init__(self, seed: int, end_x: float) -> None:
        super().__init__(seed)
        self.trail = BentTrail(np.random.default_rng(seed), end_x)
        self.obstacles = lru_cache(16)(self._obstacles)

    def solids(self, x: float) -> Solids:
        """All that a camera at `x` can see."""
        return self._around(int(x // STRIP_M))[0]

    def _obstacles(self, strip: int) -> Solids:
        """A strip's obstacle on the trail, then two that touch its edge."""
        rng = np.random.default_rng([self._seed, 2, strip % 2**32])
        along = strip * STRIP_M + np.array([rng.uniform(6, 18), *rng.uniform(0, STRIP_M, 2)])
        sides = rng.choice([-1, 1], 3)
        aside = rng.uniform(*GAP_M) - HALF_WIDTH_M, *rng.uniform(HALF_WIDTH_M, HALF_WIDTH_M + 0.2, 2)
        return join(self._obstacle(*spot, rng) for spot in zip(along, sides, aside, strict=True))

    def _obstacle(self, x: float, side: int, aside_m: float, rng: np.random.Generator) -> Solids:
        """One whose near edge is `aside_m` from the centre line."""
        profile, material, least, most = _KINDS[rng.integers(len(_KINDS))]
        radii, (y, slope) = rng.uniform(least, most), self.trail.centre(x)
        turn = np.array([[1, -slope, 0], [slope, 1, 0], [0, 0, 1]])
        turn /= np.linalg.norm(turn, axis=0)
        centre = (x, y, 0) + turn @ (0, side * (aside_m + radii[1]), 0.7 * radii[2])
        axes = (turn * radii)[:, [2, 0, 1] if material is Material.DEADWOOD else [0, 1, 2]]
        profiles, tint = np.array([profile], np.float32), rng.random(1, np.float32)
        return Solids(centre[None], axes[None], profiles, np.array([material]), tint)

    def _plant(self, strip: int) -> Solids:
        return join([super()._plant(strip), self.obstacles(strip)])

    def _gather(self, strip: int) -> tuple[Solids, Singles, int]:
        strips = range(strip - 1, strip + 2)
        solids = join(map(self._planted, strips))
        ahead = solids.centre[:, 0] > strip * STRIP_M - 5
        shadows = np.hstack([self._shaded(s) for s in strips])
        return Solids._make(field[ahead] for field in solids), shadows, strips[0]
