"""From a tool's shapes to a mask."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.annotations.shapes import Patch, Size
from fieldsense.formats.images import IMAGE_SUFFIXES, MAX_PIXELS
from fieldsense.formats.orientation import Decoded

_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    ParseError,
    OSError,
)


class Annotation(NamedTuple):
    """One frame's labels, not yet drawn. Where a file holds many, `path` is FILE#IMAGE."""

    frame: str
    path: Path
    read: Callable[[], Decoded]


def within(file: Path, image: str) -> tuple[str, Path]:
    """The frame and the path of an image that a file names, perhaps with its folders."""
    named = PureWindowsPath(image)  # which takes either slash
    frame = named.stem if named.suffix.lower() in IMAGE_SUFFIXES else named.name
    return frame, file.with_name(f"{file.name}#{named.name}")


def canvas_size(width: Any, height: Any) -> Size:
    size = int(width), int(height)
    if min(size) < 1 or size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"an image is {width}x{height}")
    return size


def draw(path: Path, size: Size, shapes: Iterable[tuple[str, Patch]]) -> Decoded:
    """Later shapes cover earlier ones."""
    pixels = np.zeros((size[1], size[0]), np.uint16)
    values: dict[str, int] = {}
    for label, (left, top, patch) in shapes:
        inside = patch[max(-top, 0) : max(size[1] - top, 0), max(-left, 0) : max(size[0] - left, 0)]
        under = pixels[max(top, 0) :, max(left, 0) :][: inside.shape[0], : inside.shape[1]]
        under[inside] = values.setdefault(str(label).strip(), len(values) + 1)
    return Decoded(path, pixels[..., None], names=tuple(values))


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Whatever does not fit the format is the file's fault."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:100]
        raise InputError(f"{path} is not sound {kind}: {cause}. Save or export it again.") from error
