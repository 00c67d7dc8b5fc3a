"""What grows and lies beside the trail, planted one strip of x at a time."""

import numpy as np
from numpy.typing import ArrayLike

from fieldsense.datasets.world.materials import Material
from fieldsense.datasets.world.solids import BALL, CONE, CYLINDER, Floats, Solids, join
from fieldsense.datasets.world.trail import HALF_WIDTH_M, Trail

STRIP_M = 20
TOP_M = 16.0
"""Nothing is taller than this."""


def plant(trail: Trail, strip: int, rng: np.random.Generator) -> Solids:
    """Everything rooted between x = `strip` * STRIP_M and the next strip. The trail is left clear."""

    def spots(count: int, clearance_m: float, spread_m: float) -> Floats:
        x = (strip + rng.random(count)) * STRIP_M
        y = trail.centre(x)[0] + rng.uniform(-spread_m, spread_m, count)
        return np.column_stack([x, y, np.zeros(count)])[trail.distance(x, y) > HALF_WIDTH_M + clearance_m]

    glade_m, conifers = rng.choice([1.8, 2.5, 4.0, 8.0]), int(rng.integers(8, 40))
    return join(
        [
            *_spruces(spots(conifers, glade_m + 0.5, 28), rng),
            *_broadleaves(spots(50 - conifers, glade_m, 28), Material.BARK, rng),
            *_broadleaves(spots(9, 1.2, 11), Material.BIRCH, rng),
            _bushes(spots(22, 1.6, 14), 0.8, rng),
            _bushes(spots(70, 12, 34), 2.4, rng),
            _rocks(spots(12, 0.85, 5.5), rng),
            _logs(spots(3, 1.7, 6), rng),
            _tufts(spots(160, 0.25, 5), rng),
        ]
    )


def _spruces(foot: Floats, rng: np.random.Generator) -> list[Solids]:
    height = rng.uniform(6, 13, (len(foot), 1))
    tier = np.linspace(0, 1, 9)
    radius = height * (0.19 - 0.15 * tier) * rng.uniform(0.88, 1.12, (len(foot), len(tier)))
    centre = foot[:, None] + _vectors(0, 0, height * (0.31 + 0.62 * tier**0.9))
    radii = _vectors(radius, radius, height * (0.12 - 0.04 * tier))
    return [
        _trunks(foot, 0.018 * height[:, 0], 0.4 * height[:, 0], Material.BARK, rng),
        _solids(CONE, Material.NEEDLES, centre, radii, rng, lean=0.07),
    ]


def _broadleaves(foot: Floats, bark: Material, rng: np.random.Generator) -> list[Solids]:
    height = rng.uniform(4.5, 8.5, len(foot))
    size = height[:, None, None] * 0.3
    centre = (foot + _vectors(0, 0, height))[:, None] + size * _directions((len(foot), 26), rng)
    radii = size * rng.uniform(0.22, 0.5, (len(foot), 26, 1)) * (1, 1, 0.72)
    girth = height * rng.uniform(0.022, 0.036, len(foot)) * (0.6 if bark is Material.BIRCH else 1)
    return [
        _trunks(foot, girth, height, bark, rng),
        _solids(BALL, Material.LEAVES, foot + _vectors(0, 0, height), 0.75 * size[:, 0] * np.ones(3), rng),
        _solids(BALL, Material.LEAVES, centre, radii, rng, lean=0.3),
    ]


def _trunks(foot: Floats, radius: Floats, height: Floats, bark: Material, rng: np.random.Generator) -> Solids:
    centre, radii = foot + _vectors(0, 0, height / 2), _vectors(radius, radius, height / 2 + 0.1)
    return _solids(CYLINDER, bark, centre, radii, rng, lean=0.04)


def _bushes(foot: Floats, size_m: float, rng: np.random.Generator) -> Solids:
    size = size_m * rng.uniform(0.55, 1.1, (len(foot), 1, 1))
    offset = _directions((len(foot), 12), rng)
    offset[..., 2] = np.abs(offset[..., 2]) * 1.2
    radii = size * rng.uniform(0.35, 0.62, (len(foot), 12, 1)) * np.ones(3)
    return _solids(BALL, Material.LEAVES, foot[:, None] + size * offset * 0.85, radii, rng)


def _rocks(foot: Floats, rng: np.random.Generator) -> Solids:
    size = rng.uniform(0.2, 0.55, (len(foot), 1, 1))
    centre = foot[:, None] + 0.4 * size * (_directions((len(foot), 3), rng) * (1, 1, 0.4) + (0, 0, 0.5))
    return _solids(BALL, Material.STONE, centre, size * rng.uniform(0.55, 1, centre.shape), rng, lean=0.5)


def _logs(foot: Floats, rng: np.random.Generator) -> Solids:
    radius, half_length = rng.uniform((0.16, 0.9), (0.3, 1.5), (len(foot), 2)).T
    centre, radii = foot + _vectors(0, 0, 0.8 * radius), _vectors(radius, radius, half_length)
    return _solids(CYLINDER, Material.DEADWOOD, centre, radii, rng, lean=np.pi / 2, least_lean=np.pi / 2)


def _tufts(foot: Floats, rng: np.random.Generator) -> Solids:
    half_height = rng.uniform(0.06, 0.17, (len(foot), 7))
    centre = foot[:, None] + _directions(half_height.shape, rng) * (0.1, 0.1, 0)
    centre[..., 2] = 0.8 * half_height
    return _solids(CONE, Material.GRASS, centre, _vectors(0.018, 0.018, half_height), rng, lean=0.5)


def _solids(
    profile: tuple[float, float, float],
    material: Material,
    centre: Floats,
    radii: Floats,
    rng: np.random.Generator,
    lean: float = 0.0,
    least_lean: float = 0.0,
) -> Solids:
    """Solids that lean in random directions. Those that share a row of `centre` share most of their tint."""
    shape = centre.shape[:-1]
    tint = (0.8 * rng.random(len(centre)) + 0.2 * rng.random(shape).T).T.astype(np.float32).ravel()
    count = len(tint)
    turn, tilt = rng.uniform((0, least_lean), (2 * np.pi, lean), (count, 2)).T
    hinge = _vectors(-np.sin(turn), np.cos(turn), 0)
    up = _vectors(np.cos(turn) * np.sin(tilt), np.sin(turn) * np.sin(tilt), np.cos(tilt))
    axes = np.stack([np.cross(hinge, up), hinge, up], -1) * radii.reshape(-1, 1, 3)
    profiles = np.full((count, 3), profile, np.float32)
    return Solids(centre.reshape(-1, 3), axes, profiles, np.full(count, material), tint)


def _vectors(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Floats:
    return np.stack(np.broadcast_arrays(x, y, z), -1)


def _directions(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Vectors in random directions, from 0.7 to 1 long."""
    vectors = rng.normal(size=(*shape, 3))
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True) * rng.uniform(0.7, 1, (*shape, 1))
