"""The light that each surface and the sky send to the camera, as linear (R, G, B, NIR)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.world.materials import ALBEDO, Material
from fieldsense.datasets.world.solids import Indices, Singles
from fieldsense.datasets.world.textures import Noise, spread

_SUNLIGHT = (2.1, 1.85, 1.4, 0.75)
_SKYLIGHT = (0.50, 0.60, 0.72, 0.62)
_HAZE = (0.50, 0.63, 0.70, 0.04)
_ZENITH = (0.13, 0.33, 0.82, 0.01)
_CLOUD = (0.95, 0.94, 0.92, 0.06)

# Flecks per metre across and upwards, their contrast, and how far they tip the normal.
_GRAIN = {
    Material.SKY: (1, 1, 0, 0),
    Material.DIRT: (26, 26, 0.22, 0.14),
    Material.GRASS: (26, 4, 0.3, 0.2),
    Material.LEAVES: (12, 14, 0.4, 0.75),
    Material.NEEDLES: (12, 5, 0.4, 0.55),
    Material.BARK: (24, 3, 0.4, 0.3),
    Material.BIRCH: (6, 14, 0.5, 0.1),
    Material.STONE: (22, 22, 0.14, 0.16),
    Material.DEADWOOD: (9, 26, 0.35, 0.25),
    Material.PAINT: (9, 9, 0.45, 0.05),
}
_GRAINS = np.array([_GRAIN[material] for material in Material], np.float32).T


class Surfaces(NamedTuple):
    """What each of (H, W) pixels sees. Vectors are (3, H, W)."""

    point: Singles
    anchor: Singles
    """The point in the frame of what it lies on, so that a texture moves with that."""
    normal: Singles
    material: Indices
    tint: Singles
    distance_m: Singles
    footprint_m: Singles


def surface_light(
    seen: Surfaces, noise: Noise, sun: NDArray[np.float64], sunlit: Callable[[Singles], Singles]
) -> Singles:
    """(H, W, 4). Surfaces are matt, so only the haze and the finest detail depend on the viewpoint."""
    x, y, z = seen.anchor
    across, upwards, contrast, roughness = _GRAINS.take(seen.material, 1)
    patches, clumps = (np.moveaxis(noise.smooth(*(seen.anchor * scale)), -1, 0) for scale in (0.6, 3.7))
    warp = noise.smooth(x * across * 0.8, y * across * 0.8, z * upwards * 0.8)
    flecks = noise.flecks(x * across + warp[..., 0], y * across + warp[..., 1], z * upwards + warp[..., 2])
    # Detail smaller than a pixel would only flicker from view to view.
    fine = np.moveaxis(flecks, -1, 0) * (1.5 - 0.7 * seen.footprint_m * across).clip(0, 1)

    blend = (seen.tint + 0.4 * patches[0] + 0.25 * clumps[0] + 0.1 * fine[0]).clip(0, 1)
    dull, vivid = (ALBEDO[:, end].take(seen.material, 0) for end in (0, 1))
    albedo = (dull + (vivid - dull) * spread(blend)) * spread(1 + contrast * (fine[3] + 0.7 * clumps[3]))

    normal = seen.normal + roughness * (fine[:3] + clumps[:3])
    normal /= np.sqrt((normal * normal).sum(0))
    facing = np.einsum("i,i...", sun.astype(np.float32), normal)
    # Looking the shadow up a little off the surface stops self-shadowing, and frays its edge like leaves.
    probe = seen.point + 0.12 * seen.normal
    probe[:2] += 0.2 * clumps[:2] + 0.04 * fine[:2]
    direct = (0.85 * facing + 0.15).clip(0, 1) * sunlit(probe)
    ambient = 0.8 + 0.3 * normal[2]
    light = albedo * _mix((direct, _SUNLIGHT), (ambient, _SKYLIGHT))
    haze = 1 - np.exp(-((seen.distance_m / 110) ** 2))
    return light * spread(1 - haze) + _mix((haze, _HAZE))


def sky_light(rays: Singles, noise: Noise) -> Singles:
    """(H, W, 4) along (3, H, W) unit rays."""
    up = rays[2].clip(0, 1)
    layer = rays / (up + 0.25)
    layer[2] = 0
    billows = sum(noise.smooth(*(layer * scale))[..., 0] / scale**0.8 for scale in (1.6, 4.3, 11.0))
    cloud = np.clip(2.6 * billows - 0.1, 0, 1)
    blue = (2 * up).clip(0, 1)
    return _mix((cloud, _CLOUD), ((1 - cloud) * blue, _ZENITH), ((1 - cloud) * (1 - blue), _HAZE))


def _mix(*parts: tuple[Singles, tuple[float, ...]]) -> Singles:
    """The sum of colours, each weighted by a plane."""
    return np.stack([sum(weight * colour[band] for weight, colour in parts) for band in range(4)], -1)


def develop(light: Singles) -> NDArray[np.uint8]:
    """Linear light to 8 bits, with a gamma of 2."""
    return (np.sqrt(light.clip(0, 1)) * 255 + 0.5).astype(np.uint8)


def linear(pixels: NDArray[np.uint8]) -> Singles:
    """The inverse of `develop`."""
    return np.square(pixels / np.float32(255))
