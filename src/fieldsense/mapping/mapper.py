"""From posed views to a map."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from fieldsense.engines.variants import cores
from fieldsense.geometry.poses import inverse
from fieldsense.mapping.atlas import Atlas, least, separation
from fieldsense.mapping.features import Floats, dot, match
from fieldsense.mapping.triangulation import Sighting, triangulate
from fieldsense.mapping.views import View
from fieldsense.streams.parallel import map_ahead

SPACING = 0.02
"""The least `separation` of two mapped views: about a degree."""
_WIDTH = 64
_PARTNERS, _LEAST_BASELINE = 16, 0.02
_MEASURED = 0.5
"""A view with depth for this share of its features needs no more of them."""


def learn_basis(views: Iterable[View]) -> Floats:
    """The directions that hold most of these views' descriptors."""
    moments = sum((view.described.T @ view.described for view in views), np.zeros((128, 128), np.float32))
    return np.ascontiguousarray(np.linalg.eigh(moments)[1][:, ::-1][:, :_WIDTH])


def thinned(poses: Floats, reach_m: float, spacing: float) -> list[int]:
    """The places of those that differ by `spacing` from every earlier one that is kept."""
    kept: list[int] = []
    free = np.ones(len(poses), bool)
    for index, pose in enumerate(poses):
        if free[index]:
            kept.append(index)
            free[index:] &= separation(poses[index:], pose, reach_m) >= spacing
    return kept


def build(views: Sequence[View], looks: Floats, basis: Floats, reach_m: float) -> Atlas:
    """From packed views. Where depth is lacking, it is triangulated."""
    poses = np.array([view.world_from_camera for view in views])
    opened = lru_cache(16 * _PARTNERS)(lambda index: (views[index].rays, views[index].described))

    def points(index: int) -> Floats:
        view, (rays, described) = views[index], opened(index)
        depth_m = view.depth_m
        if np.count_nonzero(depth_m) < _MEASURED * len(depth_m):
            sightings = []
            for partner in _partners(poses, index, reach_m):
                other_rays, other_described = opened(partner)
                own, other = match(described, other_described)
                sightings.append(Sighting(own, other_rays[other], inverse(poses[partner]) @ poses[index]))
            depth_m = np.where(depth_m > 0, depth_m, triangulate(rays, sightings, dot(view.camera)))
        return np.column_stack([rays, np.ones(len(rays))]) * depth_m[:, None]

    found = list(map_ahead(points, range(len(views)), cores()))
    placed = [own[:, 2] > 0 for own in found]
    return Atlas(
        poses=poses,
        looks=looks.astype(np.float16),
        counts=np.array([own.sum() for own in placed], np.int64),
        points=np.concatenate([own[kept] for own, kept in zip(found, placed, strict=True)], dtype=np.float32),
        descriptors=np.concatenate(
            [view.features.descriptors[kept] for view, kept in zip(views, placed, strict=True)], dtype=np.int8
        ),
        basis=basis.astype(np.float32),
    )


def _partners(poses: Floats, index: int, reach_m: float) -> list[int]:
    """The nearest views from other places. Turning on the spot tells no depth."""
    apart = np.linalg.norm(poses[:, :3, 3] - poses[index, :3, 3], axis=1) > _LEAST_BASELINE * reach_m
    others = np.flatnonzero(apart)
    return others[least(separation(poses[others], poses[index], reach_m), _PARTNERS)].tolist()
