"""What the data sets that are made of sequences share, whatever their task."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fieldsense.datasets.description import load_description
from fieldsense.datasets.labels import LabelTable, class_colors
from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.probing import probe_sensor
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.sensors.spec import Sensor
from fieldsense.streams.sequences import Shot, find_sequences, runs_of


class SequenceData:
    """Holds names only. A split is not looked at until it is asked for."""

    splits: tuple[str, ...]

    def __init__(self, path: Path | str, task: str) -> None:
        self.description = description = load_description(path)
        if description.task != task:
            raise InputError(f"{description.path} is for {description.task}. Give a {task} data set.")
        self.root, self.synthetic = description.root, description.synthetic
        self.classes, self.colors = tuple(description.classes), class_colors(description)
        self._table = LabelTable(description)

    def depth_sensor(self, runs: Sequence[Sequence[Shot]]) -> Sensor | None:
        paths = [shot.paths["depth"] for run in runs for shot in run if "depth" in shot.paths]
        return probe_sensor("depth", paths, self.description)[0] if paths else None

    def _check_split(self, split: str) -> None:
        if split not in self.splits:
            raise InputError(f"{self.root} has no split named {split}. {suggestion(split, self.splits)}")

    def _runs(self, sequences: Iterable[Iterable[Shot]]) -> list[list[Shot]]:
        shots = [shot for sequence in sequences for shot in sequence]
        labels = next((shot.paths["labels"] for shot in shots if "labels" in shot.paths), None)
        if labels and not self.classes:
            raise InputError(
                f"{labels.parent} has labels, but {self.description.path} has no classes. "
                "Add a line such as `classes: [sky, road, car]`."
            )
        return runs_of(shots)


def given_sequences(source: Path) -> dict[str, Path]:
    """Those that `predict` was pointed at: at least one."""
    if splits := [name for name in reversed(SPLITS) if (source / name).is_dir()]:
        raise InputError(f"{source} is a whole data set. Give one split of it, such as {source / splits[0]}.")
    if found := find_sequences(source):
        return found
    cause = "holds no sequence" if source.exists() else "does not exist"
    raise InputError(f"{source} {cause}. Give a video, a folder of frames, or a folder of those.")
