"""A few frames with their labels, for the faults that only eyes find: swapped classes, shifted sensors."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from fieldsense.datasets.probing import spread
from fieldsense.datasets.samples import Frame
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.datasets.survey import Survey
from fieldsense.reports.pictures import Picture, overlay, paint, show
from fieldsense.sensors.alignment import align
from fieldsense.sensors.derived import Deriver
from fieldsense.sensors.scale import default_size
from fieldsense.sensors.sizes import Size, resize, resize_nearest

_FRAMES = {"train": 8, "val": 2, "test": 2}
_TILE, _GAP, _LINE, _MARGIN = 224, 4, 24, 16
_INK = (30, 30, 30)


def contact_sheet(data: SegmentationData, surveys: Mapping[str, Survey]) -> Picture | None:
    """Each sensor, the labels, and the one over the other. None if no frame could be read."""
    chosen = [item for split, found in surveys.items() for item in _choose(found, _FRAMES[split])]
    if not chosen:
        return None
    font = _font(14)
    sensors = *data.sensors, *data.derived
    derive = Deriver(sensors, data.depth_models, None)
    titles = [*(sensor.name for sensor in sensors), "labels", f"labels over {sensors[0].name}"]
    columns = 2 if len(titles) <= 4 and len(chosen) > 1 else 1
    strip_width = len(titles) * (_TILE + _GAP) - _GAP + _MARGIN
    strip_height = max(_fit(size)[1] for _, size in chosen) + _LINE + 2 * _GAP
    width = _MARGIN + columns * strip_width

    legend = [*zip(data.classes, data.colors, strict=True), ("(ignored)", (0, 0, 0))]
    entry_width = int(max(font.getlength(name) for name, _ in legend)) + 2 * _LINE
    per_row = max(1, (width - 2 * _MARGIN) // entry_width)
    top = _MARGIN + (-(-len(legend) // per_row) + 3) * _LINE
    sheet = Image.new("RGB", (width, top + -(-len(chosen) // columns) * strip_height + _GAP), "white")
    draw = ImageDraw.Draw(sheet)

    heading = data.description.name + (" (synthetic)" if data.synthetic else "")
    draw.text((_MARGIN, _MARGIN), heading, _INK, _font(20))
    for i, (name, color) in enumerate(legend):
        x, y = _MARGIN + i % per_row * entry_width, _MARGIN + int((i // per_row + 1.5) * _LINE)
        draw.rectangle((x, y + 1, x + 16, y + 17), color, _INK)
        draw.text((x + _LINE, y), name, _INK, font)
    for i, (frame, size) in enumerate(chosen):
        left, y = _MARGIN + i % columns * strip_width, top + i // columns * strip_height
        draw.text((left, y + _fit(size)[1] + 2), f"{frame.split}/{frame.name}", _INK, font)
        for j, tile in enumerate(_tiles(data, derive, frame, _fit(size))):
            x = left + j * (_TILE + _GAP)
            sheet.paste(Image.fromarray(tile), (x, y))
            if i < columns:
                draw.text((x, y - _LINE + _GAP), titles[j], _INK, font)
    return np.asarray(sheet)


def _font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own font has no accents, Greek or Cyrillic."""
    import matplotlib

    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", size)


def _choose(found: Survey, count: int) -> list[tuple[Frame, Size]]:
    """For each class not yet shown, rarest first, the frame with most of it. Then frames evenly spaced."""
    presence: NDArray[np.bool_] = found.pixels > 0
    chosen: list[int] = []
    for position in np.argsort(presence.sum(axis=0), kind="stable"):
        if presence[:, position].any() and not presence[chosen, position].any():
            chosen.append(int(found.pixels[:, position].argmax()))
    chosen = chosen[:count]
    chosen += spread([i for i in range(len(found.frames)) if i not in chosen], count - len(chosen))
    return [(found.frames[i], found.sizes[i]) for i in sorted(chosen)]


def _fit(size: Size) -> Size:
    scale = _TILE / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _tiles(data: SegmentationData, derive: Deriver, frame: Frame, size: Size) -> Iterator[Picture]:
    sample = data.read(frame)
    readings = derive(
        align(sample.readings, data.sensors, data.camera, default_size(sample.size)), data.camera
    )
    pictures = [show(resize(readings[s.name], s, size), s) for s in (*data.sensors, *data.derived)]
    labels = resize_nearest(sample.labels, size)
    yield from pictures
    yield paint(labels, data.colors)
    yield overlay(pictures[0], labels, data.colors)
