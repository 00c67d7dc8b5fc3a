"""`explain` for localisation."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np

from fieldsense.datasets.localization.layout import LocalizationData
from fieldsense.datasets.probing import spread
from fieldsense.errors import InputError
from fieldsense.metrics.pose_explanation import PoseExplanation
from fieldsense.reports.facts import model_facts
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.localization.mapped import MapLocalizer
from fieldsense.runtime.manifest import LocalizationManifest
from fieldsense.streams.sequences import Shot
from fieldsense.workflows.localization.load import load
from fieldsense.workflows.options import names, need_training_extra, scored_split

_SHOWN, _EMBEDDED = 3, 300


def explain(
    model: Path | str,
    dataset: Path | str,
    against: Path | str | None,
    split: str | None,
    frames: str | Sequence[str] | None,
) -> tuple[PoseExplanation, Callable[[], str]]:
    """The explanation, and a function that makes its page."""
    manifest = manifest_of(LocalizationManifest, Path(model))
    need_training_extra("explain", ["sklearn"])
    data = LocalizationData(dataset)
    split = split or scored_split(data.root, data.splits)
    runs = data.runs(split)
    shots = [shot for run in runs for shot in run]
    embedded = spread([shot for shot in shots if shot.world_from_camera is not None], _EMBEDDED)
    shown = [named(name, shots, split) for name in names(frames) or ()] or spread(embedded, _SHOWN)

    from fieldsense.reports.pose_explanation import render_pose_explanation
    from fieldsense.training.localization.explainer import Explainer
    from fieldsense.training.localization.map_explainer import MapExplainer

    before = {current: previous for run in runs for previous, current in pairwise(run)}

    def explainer(folder: Path) -> Explainer | MapExplainer:
        if manifest_of(LocalizationManifest, folder).regression:
            return Explainer(folder, data, before)
        return MapExplainer(folder, cast(MapLocalizer, load(folder, None, None, None)), data)

    explainers = [explainer(Path(folder)) for folder in (model, against) if folder]
    own, *others = (one.insight(embedded, shown) for one in explainers)
    explanation = PoseExplanation(
        dataset=data.description.name,
        split=split,
        synthetic=data.synthetic,
        truth=np.array([shot.world_from_camera for shot in embedded]),
        own=own,
        against=next(iter(others), None),
    )
    return explanation, partial(render_pose_explanation, explanation, model_facts(manifest))


def named(name: str, shots: Sequence[Shot], split: str) -> Shot:
    """A frame by SEQUENCE/NAME, or the first of that NAME, with or without an extension."""
    known = {key: shot for shot in shots[::-1] for key in (shot.name, shot.title)}
    if shot := known.get(name) or known.get(name.rpartition(".")[0]):
        return shot
    raise InputError(f"The {split} split has no frame named {name}. Give a name such as {shots[0].title}.")
