"""Analytic solids, and exact ray casting against them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera

# A unit solid is x² + y² <= p + 2qz + rz² for |z| <= 1. These are its (p, q, r).
BALL = (1.0, 0.0, -1.0)
CYLINDER = (1.0, 0.0, 0.0)
CONE = (0.25, -0.25, 0.25)

_TILE = 8
_BATCH = 512
_NEAR = 1e-3

Floats = NDArray[np.floating[Any]]
Singles = NDArray[np.float32]
Indices = NDArray[np.intp]


class Solids(NamedTuple):
    """N unit solids, each stretched along the columns of its `axes` and moved to its `centre`."""

    centre: Floats  # (N, 3)
    axes: Floats  # (N, 3, 3)
    profile: Singles  # (N, 3)
    material: Indices  # (N,)
    tint: Singles  # (N,), from 0 to 1

    def normals(self, index: Indices, points: Singles) -> Singles:
        """Outward unit normals, (M, 3), at `points` on the surfaces of the solids `index`."""
        seen = np.flatnonzero(np.bincount(index))
        inverses = np.empty(self.axes.shape, np.float32)
        inverses[seen] = np.linalg.inv(self.axes[seen])
        unit_from_world = inverses.take(index, 0)
        offsets = points - self.centre.astype(np.float32).take(index, 0)
        gradient = np.einsum("nij,nj->ni", unit_from_world, offsets)
        _, q, r = self.profile.take(index, 0).T
        z = gradient[:, 2]
        gradient[:, 2] = np.where(np.abs(z) > 0.9995, 1e4 * z, -q - r * z)
        normals = np.einsum("nji,nj->ni", unit_from_world, gradient)
        return normals / np.sqrt(np.einsum("ni,ni->n", normals, normals))[:, None]


def join(groups: Iterable[Solids]) -> Solids:
    return Solids._make(np.concatenate(field) for field in zip(*groups, strict=True))


def cast(
    solids: Solids,
    view_from_world: Floats,
    camera: Camera,
    limit: Singles,
    parallel: bool = False,
) -> tuple[Singles, Indices]:
    """Each pixel's z-depth and the index of the solid there, or its (H, W) `limit` and -1 if none is nearer.

    `view_from_world` may be any affine map. With `parallel`, rays leave the plane z = 0 along z, and the
    focal lengths are pixels per metre.
    """
    height, width = limit.shape
    rows, columns = -(-height // _TILE), -(-width // _TILE)
    depth = np.pad(limit, ((0, -height % _TILE), (0, -width % _TILE)))
    depth = depth.reshape(rows, _TILE, columns, _TILE).swapaxes(1, 2).reshape(-1, _TILE**2)
    index = np.full(depth.size, -1)

    centre = solids.centre @ view_from_world[:3, :3].T + view_from_world[:3, 3]
    axes = view_from_world[:3, :3] @ solids.axes
    near, first, last = _bounds(centre, axes, solids.profile, camera, parallel)
    first, last = np.maximum(first, 0), np.minimum(last, (width - 1, height - 1))
    seen = np.flatnonzero((first <= last).all(1) & (near < limit.max()))
    seen = seen[near[seen].argsort()]
    owner, column, row = _cells((first[seen] // _TILE).astype(int), (last[seen] // _TILE).astype(int))
    near, profile, middle = near[seen], solids.profile[seen], centre[seen, 2:].astype(np.float32)
    rays = _unit_rays(centre[seen], axes[seen], parallel)

    v, u = np.mgrid[:_TILE, :_TILE].reshape(2, 1, -1)
    top, left = np.mgrid[:rows, :columns].reshape(2, -1, 1) * _TILE
    pixels = np.ones((len(depth), 3, _TILE**2), np.float32)
    pixels[:, 0], pixels[:, 1] = (left + u - camera.cx) / camera.fx, (top + v - camera.cy) / camera.fy

    # Front to back, so that most of a dense forest is dropped as hidden without a ray being cast.
    tile, flat = row * columns + column, depth.reshape(-1)
    while len(tile):
        solid, where = owner[:_BATCH], tile[:_BATCH]
        t = _entry(rays[solid] @ pixels[where], profile[solid]) + middle[solid]
        hits = np.flatnonzero((t > _NEAR) & (t < depth[where]))
        pair = hits // _TILE**2
        t, pixel = t.take(hits), (where[pair] - pair) * _TILE**2 + hits
        np.minimum.at(flat, pixel, t)
        won = t == flat[pixel]
        index[pixel[won]] = seen[solid[pair[won]]]
        exposed = _BATCH + np.flatnonzero(near[owner[_BATCH:]] < depth.max(1)[tile[_BATCH:]])
        owner, tile = owner[exposed], tile[exposed]

    order = np.arange(depth.size).reshape(rows, columns, _TILE, _TILE).swapaxes(1, 2)
    order = order.reshape(rows * _TILE, -1)[:height, :width]
    return flat[order], index[order]


def _bounds(
    centre: Floats, axes: Floats, profile: Singles, camera: Camera, parallel: bool
) -> tuple[Floats, Floats, Floats]:
    """Each solid's least depth, and the first and last pixel (u, v) of a box around its image."""
    across, along = axes[..., 0] ** 2 + axes[..., 1] ** 2, np.abs(axes[..., 2])
    reach = np.where(profile[:, 2:] < 0, np.sqrt(across + along**2), np.sqrt(across) + along)
    low, high = centre - reach, centre + reach
    near = np.where(high[:, 2] > _NEAR, np.maximum(low[:, 2], _NEAR), np.inf)
    first, last = low[:, :2], high[:, :2]
    if not parallel:
        first = first / np.where(first < 0, near[:, None], high[:, 2:])
        last = last / np.where(last > 0, near[:, None], high[:, 2:])
    focal, principal = (camera.fx, camera.fy), (camera.cx, camera.cy)
    return near, np.ceil(first * focal + principal), np.floor(last * focal + principal)


def _cells(first: Indices, last: Indices) -> tuple[Indices, Indices, Indices]:
    """The box, column and row of every cell in boxes with these corners."""
    wide, tall = (last - first + 1).T
    counts = wide * tall
    box = np.repeat(np.arange(len(counts)), counts)
    row, column = np.divmod(np.arange(len(box)) - (counts.cumsum() - counts)[box], wide[box])
    return box, first[box, 0] + column, first[box, 1] + row


def _unit_rays(centre: Floats, axes: Floats, parallel: bool) -> Singles:
    """(N, 6, 3) maps from an image point (x, y, 1) to its ray's start and direction in each unit solid.

    Rays start level with the solid's centre: from the camera, float32 would lose thin and distant ones.
    """
    origin = np.diag([1.0, 1.0, 0.0]) * parallel
    direction = np.eye(3) - origin
    start = origin + centre[:, 2, None, None] * direction
    start[..., 2] -= centre
    unit_from_view = np.linalg.inv(axes)
    return np.concatenate([unit_from_view @ start, unit_from_view @ direction], 1).astype(np.float32)


def _entry(rays: Singles, profile: Singles) -> Singles:
    """How far along (N, 6, M) rays each enters its unit solid; infinite where it misses."""
    x, y, z, dx, dy, dz = np.ascontiguousarray(rays.swapaxes(0, 1))
    p, q, r = profile.T[..., None]
    flare = q + r * z
    a = dx * dx + dy * dy - r * dz * dz
    b = x * dx + y * dy - flare * dz
    c = x * x + y * y - p - (q + flare) * z
    with np.errstate(all="ignore"):
        root = np.sqrt(b * b - a * c)
        # The same root twice: each form is the one free of cancellation on its side.
        side = np.where(b < 0, c / (root - b), -(b + root) / a)
        cap = -(np.copysign(1, dz) + z) / dz
        side[~(np.abs(z + side * dz) <= 1)] = np.inf
        return np.where((a * cap + 2 * b) * cap + c < 0, cap, side)
