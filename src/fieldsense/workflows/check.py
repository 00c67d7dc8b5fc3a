"""The `check` verb."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fieldsense.datasets.audit import Audit, audit
from fieldsense.datasets.public import among_public_files
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.errors import InputError
from fieldsense.formats.images import write_image
from fieldsense.formats.outputs import claim
from fieldsense.reports.contact_sheet import contact_sheet
from fieldsense.workflows.options import names


def check(
    dataset: Path | str,
    sheet: Path | str | None = None,
    force: bool = False,
    sensors: str | Sequence[str] | None = None,
) -> Audit:
    """Read a whole data set, collect all that is wrong with it, and draw a contact sheet.

    Faults in files are returned in `errors`. A description or a layout that cannot be understood raises
    InputError, since nothing can be read without it.
    """
    data = SegmentationData(dataset, names(sensors))
    path = _sheet_path(data, sheet)
    claim(path, force)
    result, surveys = audit(data)
    picture = contact_sheet(data, surveys)
    if picture is None:
        return result
    try:
        write_image(path, picture)
    except OSError as error:
        note = f"{path} cannot be written: {error.strerror}. Choose another place with --sheet."
        return replace(result, warnings=[*result.warnings, note])
    return replace(result, sheet=path)


def _sheet_path(data: SegmentationData, asked: Path | str | None) -> Path:
    root = data.root.resolve()
    if asked is None:
        folder = root.parent if Path.cwd().is_relative_to(root) else Path()
        return folder / f"{data.description.name}-check.png"
    in_split = any(Path(asked).resolve().is_relative_to((root / split).resolve()) for split in data.splits)
    if in_split or among_public_files(Path(asked)):
        raise InputError(f"{asked} is among the data set's frames. Put the sheet somewhere else.")
    return Path(asked)
