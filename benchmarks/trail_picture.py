"""The README's picture: the end of a drive from above, and three of its frames."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from benchmarks.trail_driving import SIDE_M, Tick
from benchmarks.trail_training import CAMERA
from fieldsense.datasets.world import CLASSES
from fieldsense.datasets.world.course import Course
from fieldsense.datasets.world.forest import STRIP_M
from fieldsense.datasets.world.trail import HALF_WIDTH_M
from fieldsense.reports.pictures import overlay
from fieldsense.reports.trail_pictures import draw_plan

_SHOWN_FRAMES, _BEFORE_FRAMES = 330, 16
_COLORS = [tuple(bytes.fromhex(color[1:])) for color in CLASSES.values()]


def write_picture(path: Path, course: Course, ticks: Iterable[Tick]) -> None:
    shown = [tick for tick in ticks if tick.frame][-_SHOWN_FRAMES:]
    track, blind = np.array([tick.spot.place for tick in shown]), np.array([tick.blind for tick in shown])
    # Turned so that the stretch runs from left to right.
    turn = np.exp(-1j * np.angle(track[-1] - track[0]))
    figure = Figure((11, 5.6), 100, layout="constrained")
    axes = figure.subplot_mosaic("MMM;ABC", height_ratios=(2.25, 1))
    above = axes["M"]

    def band(line: np.ndarray, half_m: float, color: str, label: str) -> None:
        left = 1j * half_m * np.exp(1j * np.angle(np.gradient(line)))
        outline = np.concatenate([line + left, (line - left)[::-1]]) * turn
        above.fill(outline.real, outline.imag, color=color, linewidth=0, label=label)

    x = np.linspace(track[0].real - 5, track[-1].real + 5, 600)
    band(x + 1j * course.trail.centre(x)[0], HALF_WIDTH_M, CLASSES["trail"], "2 m trail")
    band(track, SIDE_M / 2, "#1e6eff", "0.7 m robot")
    band(track[blind], SIDE_M / 2, "#101030", "RGB blinded")
    for strip in range(int(x[0] // STRIP_M), int(x[-1] // STRIP_M) + 1):
        for outline in _outlines(course, strip) * turn:
            above.add_patch(Polygon(np.column_stack([outline.real, outline.imag]), color=CLASSES["obstacle"]))
    above.fill([], [], color=CLASSES["obstacle"], label="obstacles")
    flat = track * turn
    above.set(xlim=(flat.real.min(), flat.real.max()), ylim=(flat.imag.min() - 2, flat.imag.max() + 2))
    above.set(aspect="equal", facecolor="#e4efd8", xticks=[], yticks=[])
    figure.legend(loc="outside upper center", ncols=4, frameon=False)

    gaps = np.array([tick.gap_m for tick in shown])
    thirds = np.array_split(np.arange(_BEFORE_FRAMES, len(shown)), 3)
    for letter, third in zip("ABC", thirds, strict=True):
        tick = shown[third[gaps[third].argmin()] - _BEFORE_FRAMES]
        frame, place = tick.frame, tick.spot.place * turn
        seen = cv2.resize(overlay(frame.view.rgb, frame.labels, _COLORS), (384, 288))
        axes[letter].imshow(draw_plan(seen, frame.plan, CAMERA))
        axes[letter].set_title(f"{letter}: labels and plan" + ", RGB blinded" * tick.blind, fontsize=10)
        axes[letter].axis("off")
        above.text(
            place.real, place.imag, letter, ha="center", va="center", bbox={"boxstyle": "circle", "fc": "w"}
        )
    figure.savefig(path, pil_kwargs={"quality": 88})


def _outlines(course: Course, strip: int) -> np.ndarray:
    """(N, M) places around each of a strip's obstacles, seen from above."""
    solids, around = course.obstacles(strip), np.linspace(0, 2 * np.pi, 48)
    local = np.column_stack([np.cos(around), np.sin(around), 0 * around]) @ solids.axes
    across = np.dstack([local[..., :2], 0 * local[..., 2]])
    rim = across / np.linalg.norm(across, axis=2, keepdims=True).clip(1e-9) + np.sign(local) * (0, 0, 1)
    round_ = local / np.linalg.norm(local, axis=2, keepdims=True)
    farthest = np.where(solids.profile[:, None, 2:] < 0, round_, rim) @ solids.axes.mT
    return (solids.centre[:, None] + farthest) @ (1, 1j, 0)
