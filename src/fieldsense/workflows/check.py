"""The `check` verb."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fieldsense.datasets.description import Description, load_description
from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.public import among_public_files
from fieldsense.errors import InputError
from fieldsense.formats.images import write_image
from fieldsense.formats.outputs import claim
from fieldsense.workflows.options import for_task

if TYPE_CHECKING:
    from fieldsense.datasets.audit import Audit
    from fieldsense.datasets.localization.audit import LocalizationAudit
    from fieldsense.datasets.motion.audit import MotionAudit
    from fieldsense.datasets.terrain.audit import TerrainAudit


def check(
    dataset: Path | str,
    sheet: Path | str | None = None,
    force: bool = False,
    sensors: str | Sequence[str] | None = None,
) -> Audit | TerrainAudit | MotionAudit | LocalizationAudit:
    """Read a whole data set, collect all that is wrong with it, and draw a contact sheet.

    Faults in files are returned in `errors`. A description or a layout that cannot be understood raises
    InputError, since nothing can be read without it.
    """
    description = load_description(dataset)
    path = _sheet_path(description, sheet)
    claim(path, force)
    result, picture = for_task(description.task, check, locals() | {"sheet": None, "force": False})
    if picture is None:
        return result
    try:
        write_image(path, picture)
    except OSError as error:
        note = f"{path} cannot be written: {error.strerror}. Choose another place with --sheet."
        return replace(result, warnings=[*result.warnings, note])
    return replace(result, sheet=path)


def _sheet_path(description: Description, asked: Path | str | None) -> Path:
    root = description.root.resolve()
    if asked is None:
        folder = root.parent if Path.cwd().is_relative_to(root) else Path()
        return folder / f"{description.name}-check.png"
    in_split = any(Path(asked).resolve().is_relative_to((root / split).resolve()) for split in SPLITS)
    if in_split or among_public_files(Path(asked)):
        raise InputError(f"{asked} is among the data set's frames. Put the sheet somewhere else.")
    return Path(asked)
