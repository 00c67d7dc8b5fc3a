"""The working scale: how large a frame is when the network sees it. Sizes are (width, height)."""

import math
import re

from fieldsense.errors import InputError
from fieldsense.sensors.sizes import Size

MIN_SIDE, MAX_SIDE = 32, 4096
_LARGEST_DEFAULT = 640, 480


def parse_size(size: str | Size) -> Size:
    text = size if isinstance(size, str) else "x".join(map(str, size))
    match = re.fullmatch(r"(\d{1,5})[xX](\d{1,5})", text.strip())
    if not match or not all(MIN_SIDE <= int(side) <= MAX_SIDE for side in match.groups()):
        raise InputError(f"The size {text} is not WxH with sides from {MIN_SIDE} to {MAX_SIDE}. Try 768x384.")
    return int(match[1]), int(match[2])


def default_size(frame: Size) -> Size:
    return working_size(frame, min(frame, _LARGEST_DEFAULT, key=math.prod))


def working_size(frame: Size, working: Size, zoom: float = 1) -> Size:
    """The frame's shape with as many pixels as `working`, so that every frame takes the same time."""
    factor = zoom * math.sqrt(working[0] * working[1] / (frame[0] * frame[1]))
    if abs(factor - 1) < 0.02 and min(frame) >= MIN_SIDE:
        return frame
    width, height = (min(max(round(side * factor), MIN_SIDE), 2 * MAX_SIDE) for side in frame)
    return width, height
