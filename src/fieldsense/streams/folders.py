"""Finding image and sound files, and pairing images across folders by name."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from fieldsense.errors import InputError
from fieldsense.formats.audio import AUDIO_SUFFIXES
from fieldsense.formats.images import IMAGE_SUFFIXES
from fieldsense.streams.stamps import order


def image_files(folder: Path) -> Iterator[Path]:
    """The images directly in a folder, in no order. A broken link is listed, to be reported when read."""
    return files(folder, IMAGE_SUFFIXES)


def files(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    for entry in _entries(folder):
        if entry.name.lower().endswith(suffixes) and not entry.is_dir():
            yield folder / entry.name


def audio_files(folder: Path, _above: tuple[Path, ...] = ()) -> list[Path]:
    """The sound files in a folder and in those below it, in order."""
    found, above = [], (*_above, folder.resolve())
    for entry in sorted(
        _entries(folder), key=lambda entry: order(entry.name.rpartition(".")[0] or entry.name)
    ):
        path = folder / entry.name
        if not entry.is_dir():
            found += [path] * entry.name.lower().endswith(AUDIO_SUFFIXES)
        elif path.resolve() not in above:  # a link may lead back up
            found += audio_files(path, above)
    return found


def subfolders(folder: Path) -> list[str]:
    return sorted(entry.name for entry in _entries(folder) if entry.is_dir())


def pair(
    folders: Mapping[str, Path], only: str | None = None, suffixes: tuple[str, ...] = IMAGE_SUFFIXES
) -> dict[str, dict[str, Path]]:
    """Frame name -> key of `folders` -> file, in order of time. A frame may be absent from some folders."""
    frames: dict[str, dict[str, Path]] = {}
    for key, folder in folders.items():
        for path in files(folder, suffixes):
            if only in (None, path.stem):
                other = frames.setdefault(path.stem, {}).setdefault(key, path)
                if other is not path:
                    first, second = sorted([other, path])
                    raise InputError(f"{first} and {second.name} are both frame {path.stem}. Remove one.")
    return {name: frames[name] for name in sorted(frames, key=order)}


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Without what operating systems leave behind. A folder that does not exist is empty."""
    try:
        with os.scandir(folder) as entries:
            yield from (entry for entry in entries if not entry.name.startswith((".", "__MACOSX", "@eaDir")))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from error
