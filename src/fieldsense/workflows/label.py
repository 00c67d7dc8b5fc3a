"""`label`: a segmentation data set from a drive, labelled by what the microphone heard."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.description import loose_description
from fieldsense.datasets.driving.drives import Drive, Drives
from fieldsense.datasets.driving.hearing import Span, sure_spans
from fieldsense.datasets.driving.labeller import Labeller, Settings, Sighting
from fieldsense.datasets.rig import Rig
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.formats.audio import audio_info
from fieldsense.formats.documents import validated
from fieldsense.reports.progress import tracked
from fieldsense.runtime.terrain import TerrainClassifier
from fieldsense.streams.parallel import map_ahead
from fieldsense.workflows.new_dataset import claim_dataset, new_dataset
from fieldsense.workflows.terrain.load import load

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelling:
    """What `label` did. `failed` has a sentence for each frame that could not be read."""

    frames: int
    unlabelled: int
    """Frames that were left out, since they show no ground that was surely heard."""
    incomplete: int
    """Frames that were left out, since they lack a sensor's file."""
    pixels: dict[str, int]
    hidden_pixels: int
    failed: list[str]


def label(
    dataset: Path | str,
    terrain: Path | str,
    out: Path | str,
    *,
    width: float = 0.5,
    reach: float = 8.0,
    wheel: tuple[float, float] = (0.0, 0.0),
    base_height: float | None = None,
    min_confidence: float = 0.8,
) -> Labelling:
    """Write a data set at `out`, in whose frames the path that was driven next has the class that was heard.

    Args:
        dataset: Frames, poses and sound, as `extract` writes them.
        terrain: A terrain model.
        width: Of the strip that is labelled, in metres.
        reach: How many metres of the path each frame is given.
        wheel: Where the wheel that is heard lies: metres ahead of the base frame, and to its left.
        base_height: Of the base frame above the ground, in metres. Needed, unless that is `base_footprint`.
        min_confidence: Windows of sound under this label nothing.
    """
    settings, out = validated(locals(), Settings, "label"), Path(out)
    claim_dataset(out, "labelled")
    description = loose_description(Path(dataset))
    layout, model = Drives(description.root), load(terrain, None, None)
    rig = Rig(description, layout, None)
    labeller = Labeller(rig, settings, model.classes, model.colors)
    heard = {drive: list(_spans(model, drive, min_confidence)) for drive in layout.drives}
    if not any(heard.values()):
        raise InputError(
            f"{terrain} hears no surface for long with a confidence of {min_confidence} in {layout.root}. "
            "See what it hears with `fieldsense predict`, or lower --min-confidence."
        )
    sightings = [one for drive, spans in heard.items() for one in labeller.sightings(drive, spans)]

    with new_dataset(out, "labelled") as new:

        def write(sighting: Sighting) -> tuple[NDArray[np.int64], int] | str:
            try:
                return labeller.write_frame(new, sighting)
            except InputError as error:
                return str(error)

        results = list(tracked(map_ahead(write, sightings, cores()), len(sightings), "Labelling"))
        failed = [result for result in results if isinstance(result, str)]
        read = [result for result in results if not isinstance(result, str)]
        counts, hidden = [pixels for pixels, _ in read if pixels.any()], sum(count for _, count in read)
        cause = (
            "Depth disagrees with most of the path" if hidden else "No frame shows the path that was heard"
        )
        doubt = (
            f"{cause} in {layout.root}. Check --base-height, depth's scale, and that `base_from_camera` and "
            "the poses are those of the optical frame: x right, y down, z ahead."
        )
        if not counts:
            raise InputError(failed[0] if failed else doubt)
        labeller.describe(new, Path(terrain))
    pixels = dict(zip(model.classes, np.sum(counts, axis=0).tolist(), strict=True))
    if hidden > sum(pixels.values()):
        log.warning(doubt)
    if len(found := [name for name, count in pixels.items() if count]) < 2:
        log.warning("Only %s was heard. To train, drive over a second surface too.", found[0])
    incomplete = sum(len(rig.files(split)) for split in rig.splits) - len(sightings)
    return Labelling(len(counts), len(read) - len(counts), incomplete, pixels, hidden, failed)


def _spans(model: TerrainClassifier, drive: Drive, min_confidence: float) -> Iterator[Span]:
    manifest = model.manifest
    memory_s = (manifest.window - 1) * manifest.hop_s
    for origin_s, path in drive.sounds():
        if audio_info(path).seconds >= manifest.clip_s:  # a microphone that stutters leaves scraps
            for start_s, end_s, position in sure_spans(
                model.read(path), model.classes, min_confidence, memory_s
            ):
                yield Span(origin_s + start_s, origin_s + end_s, position)
