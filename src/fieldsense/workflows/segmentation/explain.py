"""`explain` for segmentation."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fieldsense.datasets.probing import spread
from fieldsense.datasets.segmentation import Frame
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.metrics.explanation import Change, Explanation
from fieldsense.reports.facts import model_facts
from fieldsense.reports.progress import tracked
from fieldsense.scoring.comparison import Comparison, Tally
from fieldsense.workflows.options import names
from fieldsense.workflows.segmentation.evaluate import open_examiner

_FRAMES = 3


def explain(
    model: Path | str,
    dataset: Path | str,
    against: Path | str | None,
    split: str | None,
    frames: str | Sequence[str] | None,
    class_name: str | None,
    sensors: str | Sequence[str] | None,
    engine: str | None,
    occlusion: bool,
) -> tuple[Explanation, Callable[[], str]]:
    """The explanation, and a function that makes its page."""
    examiner, split = open_examiner(model, dataset, split, sensors, engine)
    comparison = Comparison(
        examiner, open_examiner(against, dataset, split, None, engine)[0] if against else None
    )
    classes, place = examiner.model.classes, examiner.data.root / split
    if class_name is not None and class_name not in classes:
        raise InputError(f"{model} has no class named {class_name}. {suggestion(class_name, classes)}")
    wanted = None if class_name is None else classes.index(class_name)
    asked = [_named(name, comparison.frames, place) for name in names(frames) or ()]

    from fieldsense.reports.explanation import render_explanation
    from fieldsense.training.segmentation.explainer import Explainer

    explainer = Explainer(Path(model), examiner, comparison, occlusion)
    tally = comparison.tally([str(name) for name in (model, against) if name])
    if not tally.pixels.any():
        raise InputError(f"{place} has no labelled pixel. Check `classes` and `ignore`.")
    shown = asked or [comparison.frames[index] for index in _choose(tally, wanted, bool(against))]
    shares = tally.changes.sum(axis=0) / tally.changes.sum()
    explanation = Explanation(
        dataset=examiner.data.description.name,
        split=split,
        scored=len(comparison.frames),
        synthetic=examiner.data.synthetic,
        classes=classes,
        colors=examiner.model.colors,
        own=tally.standings[0],
        against=tally.standings[1] if against else None,
        shares={Change(i): float(share) for i, share in enumerate(shares) if against},
        occlusion=occlusion,
        frames=[
            explainer.explain(frame, wanted, tally.pixels.sum(axis=0))
            for frame in tracked(shown, len(shown), "Explaining")
        ],
    )
    return explanation, partial(render_explanation, explanation, model_facts(examiner.model.manifest))


def _named(name: str, frames: Sequence[Frame], place: Path) -> Frame:
    """A frame by its name, with or without an extension."""
    known = {frame.name: frame for frame in frames}
    if frame := known.get(name) or known.get(name.rpartition(".")[0]):
        return frame
    raise InputError(f"{place} has no labelled frame named {name}. Give a name such as {frames[0].name}.")


def _choose(tally: Tally, wanted: int | None, compared: bool) -> list[int]:
    """Frames spread over those that hold the class. Against another model: most helped, median, most hurt."""
    has_class = wanted is not None and tally.pixels[:, wanted].any()
    pixels = tally.pixels[:, wanted] if has_class else tally.pixels.sum(axis=1)
    # A few stray pixels of a class show nothing.
    places = np.flatnonzero(pixels >= np.median(pixels[pixels > 0]) / 2).tolist()
    if not compared:
        return spread(places, _FRAMES)
    losses = tally.changes[:, Change.WORSENED] - tally.changes[:, Change.IMPROVED]
    ranked = sorted(places, key=lambda place: losses[place])
    return list(dict.fromkeys([ranked[0], ranked[len(ranked) // 2], ranked[-1]]))
