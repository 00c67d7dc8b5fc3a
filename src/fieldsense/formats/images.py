"""Image files: RGB order, upright, and with every bit kept."""

import io
import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin

from fieldsense.errors import InputError
from fieldsense.formats.orientation import Decoded, turn
from fieldsense.formats.outputs import MARK, write_atomically

JPEG_SUFFIXES = (".jpg", ".jpeg")
IMAGE_SUFFIXES = (".png", *JPEG_SUFFIXES, ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm", ".pfm", ".npy")
MAX_PIXELS = 64_000_000

_PFM_HEADER = re.compile(rb"P([Ff])\s+(\d+)\s+(\d+)\s+(\S+)\r?\s")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, LookupError, TypeError, cv2.error)


def read_image(path: Path) -> NDArray[Any]:
    """(H, W, 1 or 3) pixels of uint8, uint16, int32 or float32, as a viewer shows them, without alpha.

    The files of one frame go through `decode` and `orientation.turn_together` instead.
    """
    return decode(path).pixels


def decode(path: Path, as_mask: bool = False, with_alpha: bool = False) -> Decoded:
    """Read a file. `as_mask` keeps palette indices and single bits, which would otherwise become colours."""
    path = Path(path)
    try:
        file = Decoded(path, _npy(path)) if path.suffix.lower() == ".npy" else _picture(path, as_mask)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        raise InputError(f"{path} is damaged, cut short or not an image. Replace or remove it.") from error
    pixels = file.pixels.reshape(*file.pixels.shape[:2], -1)
    if not with_alpha:
        pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    return file._replace(pixels=np.require(pixels, _working_type(pixels.dtype), ["C", "W"]))


def write_image(path: Path, pixels: NDArray[np.uint8]) -> None:
    """Write 8-bit RGB or grey pixels as PNG or JPEG, by the suffix."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    if path.suffix.lower() == ".png":
        write_png(path, image)
    elif path.suffix.lower() in JPEG_SUFFIXES:
        _save(path, image, format="JPEG", quality=90, comment=MARK)
    else:
        raise InputError(f"{path} cannot be written as a picture. End its name in .png or .jpg.")


def write_exactly(folder: Path, name: str, pixels: NDArray[Any]) -> None:
    """Write (H, W, 1 or 3) pixels with every bit kept: as PNG, or as TIFF if they have 32 bits."""
    suffix = ".png" if pixels.itemsize <= 2 else ".tif"
    plain = [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (suffix == ".tif")  # colour floats would be log-encoded
    write_atomically(folder / f"{name}{suffix}", cv2.imencode(suffix, pixels[..., ::-1], plain)[1].tobytes())


def write_png(path: Path, image: Image.Image) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", MARK)
    _save(path, image, format="PNG", pnginfo=text, compress_level=1)


def _save(path: Path, image: Image.Image, **options: Any) -> None:
    content = io.BytesIO()
    image.save(content, **options)
    write_atomically(path, content.getvalue())


def _picture(path: Path, as_mask: bool) -> Decoded:
    data = path.read_bytes()
    if header := _PFM_HEADER.match(data):
        return Decoded(path, _pfm(path, data, header))
    if data[:2] in (b"II", b"MM"):
        return _tiff(path, data, as_mask)
    with Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "BMP", "PPM", "WEBP"]) as image:
        _check_size(path, *image.size)
        orientation = _orientation(image.getexif())
        deep_colour = image.format == "PNG" and data[24] == 16 and image.mode != "I;16"
        # Pillow is slower on JPEG, rescales PGM values and cuts 16-bit colour to 8 bits.
        if deep_colour or image.format in ("JPEG", "MPO", "PPM"):
            pixels, palette = _with_opencv(data), None
        else:
            pixels, palette = _with_pillow(image, as_mask)
    return Decoded(path, turn(pixels, orientation), orientation, palette)


def _tiff(path: Path, data: bytes, as_mask: bool) -> Decoded:
    """Both decoders turn a TIFF upright by themselves."""
    from PIL import TiffImagePlugin as tiff

    tags, stream = tiff.ImageFileDirectory_v2(data[: 16 if data[2:3] == b"+" else 8]), io.BytesIO(data)
    stream.seek(tags.next)
    tags.load(stream)
    _check_size(path, tags[tiff.IMAGEWIDTH], tags[tiff.IMAGELENGTH])
    bits = max(tags.get(tiff.BITSPERSAMPLE, [1]))
    if bits > 8 and tags.get(tiff.SAMPLESPERPIXEL, 1) > 1 and tags.get(tiff.PLANAR_CONFIGURATION) == 2:
        raise InputError(f"{path} stores its bands one after another. Save it interleaved by pixel.")
    if bits > 8:
        return Decoded(path, _with_opencv(data), _orientation(tags))
    with Image.open(stream, formats=["TIFF"]) as image:
        pixels, palette = _with_pillow(image, as_mask)
    return Decoded(path, pixels, _orientation(tags), palette)


def _with_opencv(data: bytes) -> NDArray[Any]:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("OpenCV could not decode it")
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.dtype == np.uint8 else pixels[..., 2::-1]


def _with_pillow(image: Image.Image, as_mask: bool) -> tuple[NDArray[Any], NDArray[np.uint8] | None]:
    if as_mask and image.mode == "P":
        return np.asarray(image), np.array(image.getpalette(), np.uint8).reshape(-1, 3)
    if image.mode == "1":
        return np.where(np.asarray(image), 1 if as_mask else 255, 0).astype(np.uint8), None
    if image.mode not in ("L", "LA", "I;16", "RGB", "RGBA"):
        image = image.convert("RGBA")
    return np.asarray(image), None


def _pfm(path: Path, data: bytes, header: re.Match[bytes]) -> NDArray[Any]:
    """Only the sign of the scale field counts. OpenCV would divide the values by it."""
    width, height = int(header[2]), int(header[3])
    _check_size(path, width, height)
    channels = 3 if header[1] == b"F" else 1
    dtype = "<f4" if float(header[4]) < 0 else ">f4"
    values = np.frombuffer(data, dtype, width * height * channels, header.end())
    return values.reshape(height, width, channels)[::-1]


def _npy(path: Path) -> NDArray[Any]:
    array = np.lib.format.open_memmap(path, mode="r")  # refuses pickles, and reads nothing yet
    if array.ndim not in (2, 3) or array.shape[2:] > (4,) or array.dtype.kind not in "buif":
        raise InputError(f"{path} holds {array.dtype} of shape {array.shape}. Save (H, W) or (H, W, 3).")
    _check_size(path, array.shape[1], array.shape[0])
    return np.array(array)


def _orientation(tags: Any) -> int:
    orientation = tags.get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in range(2, 9) else 1


def _working_type(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "f":
        return "float32"
    return {"bool": "uint8", "uint8": "uint8", "uint16": "uint16"}.get(dtype.name, "int32")


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height == 0:
        raise ValueError("no pixels")
    if width * height > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} has more than {MAX_PIXELS // 10**6} million pixels. Shrink it or cut it up.")
