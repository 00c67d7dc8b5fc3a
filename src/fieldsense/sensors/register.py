"""Registering a second camera from pictures alone, after Valada et al., or refusing to."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.sensors.matching import View, match, view
from fieldsense.sensors.mesh import Array, Fit, fit_mesh
from fieldsense.sensors.patches import match_patches
from fieldsense.sensors.registration import MAX_SIDE, Registration, cell_areas, in_view, spread
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.sensors.spec import Reading

_LEAST_MATCHES, _MOST_MATCHES = 30, 4000
_TOLERANCE = 0.005
"""A match agrees with the mesh within this share of the source frame's diagonal."""
_AGREEMENT = 0.6
_FULL_VOTE = 50
"""A pair with more matches than this has no more say in whether the pairs agree."""
_HULL, _TILES = 0.35, 0.25
"""The shares of the overlap that the matches must enclose, and of its 8x8 tiles that they must touch."""
_MASK = 512
_PATCH_ROUNDS = 2


class _UnalignedError(Exception):
    """The cause and the remedy."""


def register(pairs: Iterable[tuple[Reading, Reading]], name: str = "The second camera") -> Registration:
    """Estimate from one or more (reference, source) pairs of a rigid rig. `name` begins a refusal."""
    try:
        return _register([(view(reference), view(source)) for reference, source in pairs])
    except _UnalignedError as error:
        raise InputError(f"{name} cannot be aligned: {error}") from None


def _register(views: list[tuple[View, View]]) -> Registration:
    size, source_size = _sizes(views)
    found = [match(*pair) for pair in views]
    if (count := sum(map(len, found))) < _LEAST_MATCHES:
        raise _UnalignedError(
            f"{count} points match, and {_LEAST_MATCHES} are needed. "
            "Give sharp pairs of the same detailed scene, taken at the same moment."
        )
    # At first no pair has more matches than the usual one, so that one rich pair cannot overrule the rest.
    usual = int(np.median([len(matches) for matches in found if len(matches)]))
    fit, agreeing = _fit(found, max(usual, _FULL_VOTE), size, source_size)
    useful = [i for i, points in enumerate(agreeing) if len(points)]
    for _ in range(_PATCH_ROUNDS):  # each mesh brings more of the frame within reach of the patches
        pooled = [np.concatenate([found[i], match_patches(*views[i], fit.grid)]) for i in useful]
        fit, agreeing = _fit(pooled, _MOST_MATCHES, size, source_size)
    xs, ys = (np.linspace(0, side - 1, min(side, _MASK)).round().astype(np.intp) for side in size)
    seen = in_view(spread(fit.grid, size, (xs, ys)), source_size)
    if not _well_spread((np.concatenate(agreeing) + 0.5) / size, seen):
        raise _UnalignedError(
            "its matching points lie in too small a part of the view. "
            "Add pairs that have detail across the whole frame."
        )
    left, top, right, bottom = _largest_rectangle(seen)
    zoom = math.sqrt(cell_areas(fit.grid).sum() / (size[0] * size[1]))
    return Registration(
        reference_size=size,
        source_size=source_size,
        overlap=(int(xs[left]), int(ys[top]), int(xs[right - 1]) + 1, int(ys[bottom - 1]) + 1),
        error_px=round(float(np.median(fit.misses)) / zoom, 2),
        nodes=(fit.grid.shape[1], fit.grid.shape[0]),
        mesh=tuple(fit.grid.ravel().tolist()),
    )


def _sizes(views: list[tuple[View, View]]) -> tuple[Size, Size]:
    sizes = sorted({(reference.size, source.size) for reference, source in views})
    if not sizes:
        raise _UnalignedError("there is no pair of frames. Give at least one.")
    if len(sizes) > 1:
        one, another = (" with ".join(map(size_text, pair)) for pair in sizes[:2])
        raise _UnalignedError(
            f"one pair is {one} and another is {another}. Give pairs of one rig, or use --per-frame."
        )
    if np.max(sizes) > MAX_SIDE:
        raise _UnalignedError(f"a frame is more than {MAX_SIDE} pixels long. Shrink it.")
    return sizes[0]


def _fit(found: list[Array], most: int, size: Size, source_size: Size) -> tuple[Fit, list[Array]]:
    """The mesh through at `most` so many matches of each pair, and each pair's points that agree with it."""
    rng = np.random.default_rng(0)
    most = min(most, _MOST_MATCHES // sum(len(matches) > 0 for matches in found) + 1)
    kept = [rng.permutation(matches)[:most] for matches in found]
    owners = np.repeat(np.arange(len(kept)), [len(matches) for matches in kept])
    votes = np.minimum(_FULL_VOTE / np.bincount(owners)[owners], 1)
    points, targets = np.concatenate(kept).transpose(1, 0, 2).copy()
    tolerance = _TOLERANCE * math.hypot(*source_size)
    if fit := fit_mesh(points, targets, size, 2 * tolerance):
        agreeing = fit.misses < tolerance
        if agreeing.sum() >= _LEAST_MATCHES and np.average(agreeing, weights=votes) >= _AGREEMENT:
            return fit, [points[agreeing & (owners == i)] for i in range(len(kept))]
    raise _UnalignedError(
        "no one smooth warp fits its matching points. "
        "Fix the cameras to each other, and give pairs of distant scenes taken at the same moment."
    )


def _well_spread(fractions: Array, seen: NDArray[np.bool_]) -> bool:
    """Whether matches, as fractions of the reference frame, pin the mesh down over what both cameras see."""
    if not seen.any():
        return False
    hull = cv2.contourArea(cv2.convexHull(fractions.astype(np.float32)))
    tiles = np.unique((fractions * 8 / math.sqrt(seen.mean())).astype(int), axis=0)
    return bool(hull >= _HULL * seen.mean() and len(tiles) >= _TILES * 64)


def _largest_rectangle(seen: NDArray[np.bool_]) -> tuple[int, int, int, int]:
    """(left, top, right, bottom), as in a slice."""
    width = seen.shape[1]
    columns = np.arange(width)
    # For each column: the run of seen pixels that ends in this row, and how far that run can be widened.
    runs, lefts, rights = np.zeros(width, int), np.zeros(width, int), np.full(width, width)
    best = 0, 0, 0, 0, 0
    for bottom, row in enumerate(seen, 1):
        runs = np.where(row, runs + 1, 0)
        starts = np.maximum.accumulate(np.where(row, 0, columns + 1))
        ends = np.minimum.accumulate(np.where(row, width, columns)[::-1])[::-1]
        lefts = np.where(row, np.maximum(lefts, starts), 0)
        rights = np.where(row, np.minimum(rights, ends), width)
        areas = runs * (rights - lefts)
        at = areas.argmax()
        best = max(best, (areas[at], lefts[at], bottom - runs[at], rights[at], bottom))
    return best[1:]
