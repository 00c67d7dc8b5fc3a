"""`check` for segmentation."""

from collections.abc import Sequence
from pathlib import Path

from fieldsense.datasets.audit import Audit, audit
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.reports.contact_sheet import contact_sheet
from fieldsense.reports.pictures import Picture
from fieldsense.workflows.options import names


def check(dataset: Path | str, sensors: str | Sequence[str] | None) -> tuple[Audit, Picture | None]:
    data = SegmentationData(dataset, names(sensors))
    result, surveys = audit(data)
    return result, contact_sheet(data, surveys)
