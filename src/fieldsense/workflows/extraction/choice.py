"""The frames of several bags that are most worth labelling."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.layout import labelled_frames
from fieldsense.datasets.picking import pick, thumbnail
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.metrics.confidence import softmax
from fieldsense.runtime.folder import read_manifest
from fieldsense.runtime.segmentation import Segmenter
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sync import Matched
from fieldsense.workflows.extraction.source import Source
from fieldsense.workflows.load import load


class _Look(NamedTuple):
    source: Source
    stamp_ns: int
    thumbnail: NDArray[np.float32]
    doubt: float


def choose_frames(sources: Sequence[Source], count: int, model: Path | None) -> list[set[int]]:
    """The stamps to keep of each. Frames that have labels count as chosen, so a new round finds others."""
    if model and (task := read_manifest(model).task) != "segmentation":
        raise InputError(f"{model} is a {task} model. Give --model a segmentation model.")
    segmenter = load(model, camera=sources[0].camera) if model else None
    looks: list[_Look] = []
    labelled: list[int] = []
    for source in sources:
        if segmenter and not segmenter.subset(source.recording.cameras):
            raise InputError(
                f"{model} needs {' and '.join(segmenter.sensors)}, but {source.path} gives "
                f"{', '.join(source.recording.cameras)}. Name the topics with --topic."
            )
        masks = labelled_frames(source.target)
        frames = source.frames("Looking through")
        for look in map_ahead(partial(_look, source, segmenter), frames, cores()):
            if isinstance(look, str):
                source.damaged.append(look)
                continue
            labelled += [len(looks)] * (source.name(look.stamp_ns) in masks)
            looks.append(look)
    if not looks:
        raise InputError(sources[0].damaged[0])
    doubts = [look.doubt for look in looks] if segmenter else None
    chosen = [looks[i] for i in pick([look.thumbnail for look in looks], count, labelled, doubts)]
    return [{look.stamp_ns for look in chosen if look.source is source} for source in sources]


def _look(source: Source, segmenter: Segmenter | None, frame: Matched) -> _Look | str:
    """Or else what is wrong with the frame."""
    main, used = source.recording.main, segmenter.sensors if segmenter else ()
    try:
        pixels = {name: source.recording.pixels(one) for name, one in frame.items() if name in (main, *used)}
    except InputError as error:
        return str(error)
    doubt = 0.0
    if segmenter:
        given = {name: one for name, one in pixels.items() if name in used}
        scales = {name: scale for name, scale in source.scales.items() if name in used}
        with source.recording.blaming(frame[main]):
            logits = segmenter.segment(segmenter.read(given, scales)).logits
        doubt = 1 - float(softmax(logits.values, logits.temperature).max(axis=0).mean()) if logits else 0.0
    return _Look(source, source.stamp_ns(frame), thumbnail(pixels[main]), doubt)
