"""`baselines`: what classical methods make of a terrain data set."""

from dataclasses import asdict
from pathlib import Path

from fieldsense.datasets.terrain.layout import TerrainData
from fieldsense.datasets.terrain.stretches import read_split
from fieldsense.errors import InputError
from fieldsense.formats.documents import write_json
from fieldsense.formats.outputs import claim
from fieldsense.metrics.terrain import Baselines
from fieldsense.workflows.options import need_training_extra
from fieldsense.workflows.terrain.evaluate import heard_split

_SHORTEST_S, _LONGEST_S = 0.1, 60


def baselines(
    dataset: Path | str,
    *,
    split: str | None = None,
    clip_s: float = 0.3,
    whole: bool = False,
    json: Path | str | None = None,
    force: bool = False,
) -> Baselines:
    """Fit six feature sets with three classifiers each on `train`, and score them on `test`, or else `val`.

    Args:
        whole: Whether to take features over each recording or label, up to a minute, in place of clips.
        json: Where to write the scores.
    """
    need_training_extra("baselines", ["librosa", "sklearn"])
    if not _SHORTEST_S <= clip_s <= _LONGEST_S:
        raise InputError(f"--clip must be from {_SHORTEST_S} to {_LONGEST_S} seconds, not {clip_s}.")
    if json:
        claim(Path(json), force)
    data = TerrainData(dataset)
    split, recordings = heard_split(data, split), data.recordings("train")
    classes, rate = data.classes(recordings), min(one.info.rate for one in recordings)
    train, test = (read_split(data, name, classes, clip_s) for name in ("train", split))
    if len({one.label for one in train if one.moves(clip_s)}) < 2:
        raise InputError(f"{data.root / 'train'} has sound of one terrain only. Record another.")

    from fieldsense.scoring.baselines import MOST_CLIPS, compare, described

    length = None if whole else clip_s
    results = list(compare(described(train, rate, length, MOST_CLIPS), described(test, rate, length)))
    found = Baselines(data.description.name, split, data.synthetic, length, results)
    if json:
        write_json(Path(json), asdict(found), force)
    return found
