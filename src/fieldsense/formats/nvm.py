"""The cameras of a VisualSFM model: a line of `name focal qw qx qy qz x y z radial 0` for each image."""

from pathlib import Path

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera


def read_cameras(path: Path, size: tuple[int, int]) -> dict[str, Camera]:
    """By the images' names. The file does not hold their `size`. Its points, which are many, are not read."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            rows = filter(None, map(str.split, file))
            if not next(rows)[0].startswith("NVM_V3"):
                raise ValueError("another format")
            images = [next(rows) for _ in range(int(next(rows)[0]))]
        return {name: _camera(float(focal), float(rest[-2]), size) for name, focal, *rest in images}
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, IndexError, StopIteration) as error:
        raise InputError(f"{path} is damaged or cut short. Unpack it again.") from error


def _camera(focal: float, radial: float, size: tuple[int, int]) -> Camera:
    # VisualSFM's coefficient undoes the distortion, where OpenCV's apply it. This is the inverse series.
    distortion = (-radial, 3 * radial**2, 0, 0, -12 * radial**3) if radial else ()
    cx, cy = ((side - 1) / 2 for side in size)
    return Camera(fx=focal, fy=focal, cx=cx, cy=cy, size=size, distortion=distortion)
