"""`check` for localisation."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from fieldsense.datasets.localization.audit import LocalizationAudit, SplitAudit
from fieldsense.datasets.localization.layout import LocalizationData, set_aside
from fieldsense.datasets.probing import spread
from fieldsense.errors import InputError
from fieldsense.mapping.mapper import SPACING
from fieldsense.reports.feature_pictures import show_reprojection
from fieldsense.reports.pictures import Picture
from fieldsense.scoring.mapping import Surveyor
from fieldsense.scoring.movers import movers
from fieldsense.scoring.pose_checks import Findings

_ROWS = 6


def check(dataset: Path | str) -> tuple[LocalizationAudit, Picture | None]:
    """The first split is mapped, and every split's poses are compared with its images."""
    data, splits, findings, rows = LocalizationData(dataset), {}, [], []
    for split in data.splits:
        first = split == data.splits[0]
        try:
            runs = data.runs(split)
            if split == "train" and "val" not in data.splits:
                set_aside(runs)
            splits[split], surveyor = SplitAudit.of(runs), Surveyor(data, runs, movable=movers(data, None))
        except InputError as error:  # a split without poses still serves `predict`
            findings.append(Findings(errors=[str(error)] * first, warnings=[str(error)] * (not first)))
            continue
        findings.append(surveyor.found)
        if first or surveyor.first.camera:
            surveyor.diagnose()
        made = surveyor.atlas(SPACING) if first and not surveyor.found.errors else None
        mapped = set(made[1] if made else ())
        surveyor.read_all([shot for run in runs for shot in run if shot not in mapped])
        shots = {shot.title: shot for shot in surveyor.shots}
        for pair in spread(surveyor.pairs, _ROWS) * first:
            with suppress(InputError):  # already among the errors
                frames = (data.read(shots[view.name], surveyor.size, only_rgb=True).rgb for view in pair)
                rows.append(show_reprojection(pair, *frames))
    errors, warnings = (
        list(dict.fromkeys(line for found in findings for line in getattr(found, kind)))
        for kind in ("errors", "warnings")
    )
    reprojection = findings[0].neighbours_px, findings[0].revisits_px
    audit = LocalizationAudit(data.description.name, data.synthetic, splits, *reprojection, errors, warnings)
    return audit, np.vstack(rows) if rows else None
