"""A sheet of spectrograms, to see a data set's sound at a glance."""

import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from fieldsense.datasets.probing import spread
from fieldsense.datasets.terrain.stretches import Stretch
from fieldsense.reports.pictures import Picture

_COLUMNS, _MOST_ROWS, _SECONDS = 4, 24, 3


def spectrogram_sheet(stretches: Sequence[Stretch], classes: Sequence[str]) -> Picture | None:
    """A row for each class. None if there is no stretch."""
    labels = sorted({one.label for one in stretches})[:_MOST_ROWS]
    if not labels:
        return None
    figure = Figure(figsize=(12, 1.5 * len(labels)), dpi=100)
    spacing = {
        "left": 0.05,
        "right": 0.99,
        "top": 1 - 0.2 / len(labels),
        "bottom": 0.03 / len(labels),
        "hspace": 0.3,
    }
    grid = figure.add_gridspec(len(labels), _COLUMNS, **spacing)
    with warnings.catch_warnings(action="ignore"):  # of silence, and of letters that the font lacks
        for row, label in enumerate(labels):
            for column, one in enumerate(spread([one for one in stretches if one.label == label], _COLUMNS)):
                axes, sound = (
                    figure.add_subplot(grid[row, column]),
                    one.heard.sound(one.start_s, min(one.seconds, _SECONDS)),
                )
                image = axes.specgram(
                    sound, NFFT=256, Fs=one.heard.rate / 1000, detrend="mean", cmap="magma"
                )[-1]
                image.set_clim(image.get_clim()[1] - 70)
                axes.set_title(
                    f"{classes[label]}: {one.heard.recording.path.name}"[:48], fontsize=8, parse_math=False
                )
                axes.set(xticks=[], ylabel="" if column else "kHz")
                axes.tick_params(labelsize=7)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
