"""Optical flow in files: Middlebury's .flo, KITTI's 16-bit PNG, and SMSnet's 8-bit picture."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.images import read_image
from fieldsense.formats.outputs import write_atomically

Flow = NDArray[np.float32]
"""(H, W, 2) pixels to the right and down. NaN where unknown."""

FLOW_SUFFIXES = ".flo", ".png"
LEVELS_PER_PX = 6.4
_MAGIC = b"PIEH"


def read_flow(path: Path) -> Flow:
    if path.suffix.lower() == ".flo":
        return _flo(path)
    pixels = read_image(path)
    if pixels.dtype != np.uint16 or pixels.shape[2] != 3:
        raise InputError(
            f"{path} is not flow as KITTI stores it, in three channels of 16 bits. Save it as .flo."
        )
    return np.where(
        pixels[..., 2:] > 0, (pixels[..., :2].astype(np.float32) - 2**15) / 64, np.float32(np.nan)
    )


def read_flow_picture(path: Path) -> Flow:
    """Blue and green hold the flow, up to 20 pixels."""
    pixels = read_image(path)
    if pixels.dtype != np.uint8 or pixels.shape[2] != 3:
        raise InputError(f"{path} is not a flow picture of three 8-bit channels. Export it again.")
    return (pixels[..., :0:-1].astype(np.float32) - 128) / LEVELS_PER_PX


def write_flo(path: Path, flow: Flow) -> None:
    write_atomically(
        path, _MAGIC + np.array(flow.shape[1::-1], "<i4").tobytes() + flow.astype("<f4").tobytes()
    )


def _flo(path: Path) -> Flow:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    width, height = (int.from_bytes(content[at : at + 4], "little") for at in (4, 8))
    if content[:4] != _MAGIC or not width * height or len(content) != 12 + 8 * width * height:
        raise InputError(f"{path} is damaged, cut short or not a .flo file. Replace or remove it.")
    flow = np.frombuffer(content, "<f4", offset=12).reshape(height, width, 2)
    return np.where(np.abs(flow) < 1e9, flow, np.float32(np.nan))
