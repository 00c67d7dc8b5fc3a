"""`check` for terrain."""

from pathlib import Path

from fieldsense.datasets.terrain.audit import TerrainAudit, audit
from fieldsense.datasets.terrain.layout import TerrainData
from fieldsense.reports.pictures import Picture
from fieldsense.reports.spectrograms import spectrogram_sheet


def check(dataset: Path | str) -> tuple[TerrainAudit, Picture | None]:
    result, examples = audit(TerrainData(dataset))
    return result, spectrogram_sheet(examples, result.classes)
