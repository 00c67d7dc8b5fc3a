"""What bad light does to a camera. RGB suffers most, NIR a little and depth not at all, so fusion pays."""

from dataclasses import replace

import numpy as np

from fieldsense.datasets.world.appearance import develop, linear
from fieldsense.datasets.world.rendering import View


def dazzled(view: View, rng: np.random.Generator) -> View:
    """Overexposed, with a flare that burns out part of the frame and veils the rest."""
    height, width = view.labels.shape
    v, u = np.ogrid[:height, :width]
    x, y, radius = rng.uniform((0.1, 0.1, 0.18), (0.9, 0.45, 0.3))
    spot = np.exp(-((u - x * width) ** 2 + (v - y * height) ** 2) / (radius * width) ** 2)
    flare = (0.08 + 2.2 * spot).astype(np.float32)
    rgb = linear(view.rgb) * rng.uniform(1.1, 1.6) + flare[..., None] * np.array([1, 0.9, 0.7], np.float32)
    return replace(view, rgb=develop(rgb), nir=develop(linear(view.nir) + 0.02 * flare))


def dimmed(view: View, rng: np.random.Generator) -> View:
    """Underexposed, until sensor noise drowns the shadows."""
    noise = 0.003 * rng.standard_normal(view.rgb.shape, np.float32)
    rgb = linear(view.rgb) * rng.uniform(0.03, 0.09) + noise
    return replace(view, rgb=develop(rgb), nir=develop(linear(view.nir) * 0.8))
