"""`prepare`: derived and registered sensors, written to disk as a new data set."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fieldsense.datasets.description import loose_description
from fieldsense.datasets.layout import LABELS, SPLITS, Unlabelled
from fieldsense.datasets.prepared import Preparer
from fieldsense.datasets.public import Public
from fieldsense.datasets.rig import Rig
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.reports.progress import tracked
from fieldsense.sensors.registration import Registration
from fieldsense.streams.parallel import map_ahead
from fieldsense.workflows.new_dataset import claim_dataset, new_dataset
from fieldsense.workflows.options import names

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preparation:
    """What `prepare` did. `failed` has a sentence for each frame that was not written."""

    sensors: tuple[str, ...]
    frames: int
    failed: list[str]
    registrations: dict[str, Registration]


def prepare(
    dataset: Path | str,
    out: Path | str,
    *,
    sensors: str | Sequence[str] | None = None,
    register: str | Sequence[str] | None = None,
    per_frame: bool = False,
) -> Preparation:
    """Write a data set again at `out`, with its labels. A folder of sensors' folders will do for one.

    Args:
        sensors: Those to write, stored or derived. By default those that `train` would take.
        register: Cameras to align with the main one. Frames are cropped to what all of them see.
        per_frame: Whether to register each frame on its own, for cameras that are not fixed to each other.
    """
    out, moving = Path(out), names(register) or []
    if per_frame and not moving:
        raise InputError("--per-frame says how to register. Name the camera too, as in --register nir.")
    claim_dataset(out, "prepared")
    description = loose_description(Path(dataset))
    if description.task != "segmentation":
        raise InputError(
            f"{description.path} is for {description.task}, and `prepare` for segmentation. Just train."
        )
    public = isinstance(description.layout, Public)
    rig = Rig(description, description.layout if public else Unlabelled(description.root), names(sensors))
    frames = _frames(rig, SPLITS if public else rig.splits)
    preparer = Preparer(rig, moving, per_frame)
    for name, registration in preparer.registrations.items():
        log.info("Registered %s. Its matches lie %.2f pixels from the warp.", name, registration.error_px)

    for sensor in (sensor for sensor in rig.derived if sensor.method == "jet"):
        log.info("%s is coloured over `range: [%.6g, %.6g]`.", sensor.name, *sensor.range)

    with new_dataset(out, "prepared") as new:

        def write(frame: tuple[str, str, Mapping[str, Path]]) -> str | None:
            try:
                preparer.write_frame(new / frame[0], *frame[1:])
            except InputError as error:
                return str(error)
            return None

        failed = list(filter(None, tracked(map_ahead(write, frames, cores()), len(frames), "Preparing")))
        if len(failed) == len(frames):
            raise InputError(failed[0])
        preparer.describe(new)
    return Preparation(rig.inputs, len(frames) - len(failed), failed, preparer.registrations)


def _frames(rig: Rig, splits: Sequence[str]) -> list[tuple[str, str, Mapping[str, Path]]]:
    """The split, the name and the files of each that has any sensor."""
    stored = [sensor.name for sensor in rig.sensors]
    # A public data set's other splits may have masks with nothing in them.
    keys = {split: stored + [LABELS] * (split in rig.splits) for split in splits}
    frames = [
        (split, name, paths)
        for split in splits
        for name, paths in rig.layout.files(split, keys[split]).items()
    ]
    if not rig.description.classes and any(LABELS in paths for *_, paths in frames):
        raise InputError(
            f"{rig.root} has labels, but no classes. In {rig.description.path}, write `task: segmentation` "
            "and a line such as `classes: [sky, trail, grass]`."
        )
    return [frame for frame in frames if frame[2].keys() - {LABELS}]
