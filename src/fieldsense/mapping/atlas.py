"""The map: posed views, each with its own points. No point is shared, so drift between views does no harm."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.geometry.poses import Pose
from fieldsense.mapping.features import Floats, Indices, unit

LEVELS = 127
"""Descriptors are stored as whole multiples of one over this."""


def separation(poses: Floats, others: Floats, reach_m: float) -> Floats:
    """Roughly the angle by which views differ, for things `reach_m` away. The two broadcast."""
    apart, turned = (np.linalg.norm(poses[..., :3, at] - others[..., :3, at], axis=-1) for at in (3, 2))
    return apart / reach_m + turned


def least(values: Floats, count: int) -> Indices:
    """The places of the smallest, in order."""
    found = np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    return found[np.argsort(values[found], kind="stable")]


@dataclass(frozen=True, eq=False)
class Atlas:
    poses: NDArray[np.float64]
    """(V, 4, 4)."""
    looks: NDArray[np.float16]
    """(V, C): what the place network made of each view."""
    counts: NDArray[np.int64]
    """(V,): how many of the points are each view's."""
    points: NDArray[np.float32]
    """(N, 3), in the axes of their own view."""
    descriptors: NDArray[np.int8]
    """(N, D)."""
    basis: NDArray[np.float32]
    """(128, D): from SIFT's descriptors to these."""
    error: float = 0
    """The usual angle by which the poses disagree with the images."""

    @cached_property
    def _starts(self) -> Indices:
        return np.append(0, self.counts.cumsum())

    @cached_property
    def _index(self) -> tuple[Floats, Floats]:
        """What all views have in common tells none apart."""
        mean = self.looks.mean(axis=0, dtype=np.float32)
        return mean, unit(self.looks - mean)

    def span(self, view: int) -> slice:
        return slice(*self._starts[view : view + 2])

    def described(self, view: int) -> Floats:
        return unit(self.descriptors[self.span(view)].astype(np.float32))

    def view_of(self, points: Indices) -> Indices:
        return np.searchsorted(self._starts, points, "right") - 1

    def in_world(self, points: Indices) -> Floats:
        poses = self.poses[self.view_of(points), :3]
        return np.einsum("nij,nj->ni", poses[..., :3], self.points[points]) + poses[..., 3]

    def unlikeness(self, look: Floats) -> Floats:
        mean, index = self._index
        return -(index @ (look - mean))

    def near(self, pose: Pose, reach_m: float, count: int) -> Indices:
        """At most `count` views, and none that can hardly share anything with the nearest."""
        apart = separation(self.poses, pose, reach_m)
        views = least(apart, count)
        return views[apart[views] < apart[views[0]] + 1]

    def only(self, kept: NDArray[np.bool_]) -> Self:
        """With only these views."""
        own = kept.repeat(self.counts)
        views: dict[str, Any] = {name: getattr(self, name)[kept] for name in ("poses", "looks", "counts")}
        return replace(self, **views, points=self.points[own], descriptors=self.descriptors[own])

    def joined(self, other: Self) -> Self:
        """Both must have one basis."""
        names = "poses", "looks", "counts", "points", "descriptors"
        both: dict[str, Any] = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in names}
        return replace(self, **both)

    def save(self, path: Path) -> None:
        np.savez(path, **{field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path, allow_pickle=False) as file:
                atlas = cls(**{**file, "error": float(file["error"])})
            views, points = len(atlas.looks), atlas.counts.sum()
            shapes = atlas.poses.shape, atlas.counts.shape, atlas.points.shape, atlas.descriptors.shape
            if shapes != ((views, 4, 4), (views,), (points, 3), (points, atlas.basis.shape[1])):
                raise ValueError(shapes)
        except (OSError, ValueError, LookupError, TypeError, EOFError, RuntimeError, BadZipFile) as error:
            raise InputError(f"{path} is missing or damaged. Copy the whole model folder again.") from error
        return atlas
