"""A world, and what a camera in it sees."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.world.appearance import Surfaces, develop, sky_light, surface_light
from fieldsense.datasets.world.carts import Carts
from fieldsense.datasets.world.forest import STRIP_M, plant
from fieldsense.datasets.world.materials import LABEL, Material
from fieldsense.datasets.world.shadows import shadow_strip, sunlit
from fieldsense.datasets.world.solids import Singles, Solids, cast, join
from fieldsense.datasets.world.textures import Noise
from fieldsense.datasets.world.trail import HALF_WIDTH_M, Trail
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose

RANGE_M = 55.0
"""Anything farther from the camera than this is seen as sky."""
_SKY_M = 1e6


@dataclass(frozen=True)
class View:
    rgb: NDArray[np.uint8]  # (H, W, 3)
    nir: NDArray[np.uint8]  # (H, W)
    depth_m: Singles  # (H, W), along the optical axis; 0 for sky
    labels: NDArray[np.uint8]  # (H, W), positions in CLASSES
    points: Singles  # (H, W, 3), in the world
    carts: NDArray[np.intp]  # (H, W), which cart; -1 for none


class World:
    """An endless forest trail on the ground z = 0, with z up. The seed settles all of it."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        rng = np.random.default_rng(seed)
        self.trail = Trail(rng)
        self._noise = Noise(rng)
        bearing, elevation = rng.choice([-1, 1]) * rng.uniform(1.7, 2.2), rng.uniform(0.65, 0.8)
        self._sun = np.array([np.cos(bearing), np.sin(bearing), np.tan(elevation)]) * np.cos(elevation)
        # Strips are made as the camera nears them and then forgotten, so a drive can be of any length.
        self._planted = lru_cache(16)(self._plant)
        self._shaded = lru_cache(16)(self._shade)
        self._around = lru_cache(2)(self._gather)

    def render(self, world_from_camera: Pose, camera: Camera, carts: Carts | None = None) -> View:
        """One ray through the centre of each pixel, from a camera above the ground."""
        if camera.size is None or any(camera.distortion):
            raise ValueError("The world is rendered through a camera with a size and no distortion.")
        eye = world_from_camera[:3, 3].astype(np.float32)[:, None, None]
        u, v = np.meshgrid(*(np.arange(length, dtype=np.float32) for length in camera.size))
        world_from_pixel = (world_from_camera[:3, :3] @ np.linalg.inv(camera.matrix)).astype(np.float32)
        rays = np.stack([a * u + b * v + c for a, b, c in world_from_pixel])
        length = np.sqrt((rays * rays).sum(0))
        ground, horizon = eye[2] / np.maximum(-rays[2], 1e-9), RANGE_M / length

        solids, heights, first_strip = self._around(int(world_from_camera[0, 3] // STRIP_M))
        fixed = len(solids.centre)
        solids = join([solids, carts.solids()]) if carts else solids
        depth, index = cast(solids, np.linalg.inv(world_from_camera), camera, np.minimum(ground, horizon))
        point = eye + rays * depth
        solid = index >= 0
        sky, floor = ~solid & (ground > horizon), ~solid & (ground <= horizon)

        material = np.where(solid, solids.material[index], Material.SKY)
        material[floor] = self._floor(point[:, floor])
        normal = np.zeros_like(point)
        normal[2] = 1
        normal[:, solid] = solids.normals(index[solid], point[:, solid].T).T
        tint = np.where(solid, solids.tint[index], 0.5)
        slant = np.abs((normal * rays).sum(0)).clip(0.02) / length
        owner, anchor = np.full(depth.shape, -1), point
        if carts:
            owner = np.where(
                index < fixed, -1, (index - fixed) * len(carts.speed) // (len(solids.centre) - fixed)
            )
            anchor = point - np.vstack([carts.position, np.zeros(3)]).astype(np.float32).T[:, owner]
        seen = Surfaces(
            point, anchor, normal, material, tint, depth * length, depth / camera.fx / np.sqrt(slant)
        )

        light = surface_light(seen, self._noise, self._sun, partial(sunlit, heights, first_strip, self._sun))
        np.copyto(light, sky_light(rays / length, self._noise), where=sky[..., None])
        pixels = develop(light)
        points = np.where(sky, eye + rays * _SKY_M, point).transpose(1, 2, 0)
        return View(
            pixels[..., :3].copy(),
            pixels[..., 3].copy(),
            np.where(sky, 0, depth),
            LABEL[material],
            points,
            owner,
        )

    def _floor(self, points: Singles) -> NDArray[np.intp]:
        """Dirt on the trail and grass beside it, with a ragged edge between them."""
        x, y, _ = points
        ragged = 0.05 * np.sin(2.3 * x + 2 * np.sin(3.1 * y)) + 0.03 * np.sin(13 * x + 3 * np.sin(17 * y))
        return np.where(self.trail.distance(x, y) < HALF_WIDTH_M + ragged, Material.DIRT, Material.GRASS)

    def _plant(self, strip: int) -> Solids:
        return plant(self.trail, strip, np.random.default_rng([self._seed, 1, strip % 2**32]))

    def _shade(self, strip: int) -> Singles:
        return shadow_strip(join(map(self._planted, range(strip - 1, strip + 2))), self._sun, strip)

    def _gather(self, strip: int) -> tuple[Solids, Singles, int]:
        """The solids and shadows in range of a strip, and the first strip that those shadows cover."""
        reach = int(RANGE_M // STRIP_M) + 1
        strips = range(strip - reach, strip + reach + 1)
        return join(map(self._planted, strips)), np.hstack([self._shaded(s) for s in strips]), strips[0]
