"""What the world is made of: each material's class, and what it reflects."""

from enum import IntEnum

import numpy as np

CLASSES = {
    "sky": "#5aa9f0",
    "trail": "#c8b48c",
    "grass": "#8fd14f",
    "vegetation": "#1f6b3a",
    "trunk": "#7a4a28",
    "obstacle": "#e8453c",
}
"""Class names and display colours, in the order of their label values."""


class Material(IntEnum):
    SKY = 0
    DIRT = 1
    GRASS = 2
    LEAVES = 3
    NEEDLES = 4
    BARK = 5
    BIRCH = 6
    STONE = 7
    DEADWOOD = 8
    PAINT = 9


# The class, then two linear (R, G, B, NIR) albedos between which the surface varies.
_TABLE = {
    Material.SKY: ("sky", (0, 0, 0, 0), (0, 0, 0, 0)),
    Material.DIRT: ("trail", (0.19, 0.13, 0.08, 0.20), (0.38, 0.30, 0.21, 0.29)),
    Material.GRASS: ("grass", (0.05, 0.13, 0.025, 0.42), (0.21, 0.25, 0.05, 0.56)),
    Material.LEAVES: ("vegetation", (0.04, 0.15, 0.025, 0.70), (0.26, 0.33, 0.035, 0.90)),
    Material.NEEDLES: ("vegetation", (0.018, 0.08, 0.04, 0.55), (0.07, 0.17, 0.045, 0.72)),
    Material.BARK: ("trunk", (0.09, 0.06, 0.04, 0.16), (0.24, 0.14, 0.08, 0.26)),
    Material.BIRCH: ("trunk", (0.30, 0.28, 0.24, 0.26), (0.66, 0.62, 0.54, 0.40)),
    Material.STONE: ("obstacle", (0.15, 0.17, 0.14, 0.10), (0.38, 0.37, 0.36, 0.17)),
    Material.DEADWOOD: ("obstacle", (0.14, 0.08, 0.04, 0.12), (0.34, 0.21, 0.11, 0.20)),
    Material.PAINT: ("obstacle", (0.05, 0.12, 0.45, 0.20), (0.60, 0.16, 0.06, 0.30)),
}
LABEL = np.array([list(CLASSES).index(_TABLE[material][0]) for material in Material], np.uint8)
ALBEDO = np.array([_TABLE[material][1:] for material in Material], np.float32)
