"""Camera matrices in text files."""

from pathlib import Path

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.geometry.camera import Camera


def read_camera_matrix(path: Path, size: tuple[int, int]) -> Camera:
    """From the numbers of a 3x3 or 4x4 matrix, row by row."""
    try:
        numbers = np.array(read_text(path).split(), float)
        side = 4 if len(numbers) == 16 else 3
        (fx, _, cx), (_, fy, cy) = numbers.reshape(side, side)[:2, :3].tolist()
        return Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=size)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is not a 3x3 or 4x4 camera matrix. Unpack it again.") from error
