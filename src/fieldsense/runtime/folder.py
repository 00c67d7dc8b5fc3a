"""The model folder: opened without running anything in it, and written whole or not at all."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from fieldsense.engines.variants import VARIANTS
from fieldsense.errors import InputError
from fieldsense.formats.outputs import vacant
from fieldsense.runtime.manifest import FORMAT, MANIFESTS, Manifest, SegmentationManifest
from fieldsense.sensors.derived import lineage
from fieldsense.sensors.encoding import encoding_name

History = Sequence[Mapping[str, Any]]
"""Rows in the order of training. Each has a "step", usually a "stage", and any measurements."""
Kind = TypeVar("Kind", bound=Manifest)

MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"
PROBE = "probe.npz"
HISTORY = "history.json"
REPORT = "report.html"
MAP = "map.npz"
FLOW_MODEL = "flow-model.onnx"
_DEPTH_MODEL = "depth-model-{}.onnx"


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a model: it has no {MANIFEST}. Give the --out folder of `train`.")
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(f"{path} is in format {document['format']}, too new. Upgrade fieldsense.")
        if document["task"] not in MANIFESTS:
            raise InputError(f"{path} is for a task that this release lacks. Upgrade fieldsense.")
        manifest = MANIFESTS[document["task"]].model_validate(document)
        if isinstance(manifest, SegmentationManifest):
            _check_sensors(path, manifest)
    except (ValidationError, json.JSONDecodeError, UnicodeError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged. Copy the whole model folder again.") from error
    return manifest


def manifest_of(kind: type[Kind], folder: Path) -> Kind:
    """That of a model that must be for one task."""
    manifest = read_manifest(folder)
    if not isinstance(manifest, kind):
        raise InputError(
            f"{folder} is a {manifest.task} model. Give one for {kind.model_fields['task'].default}."
        )
    return manifest


def _check_sensors(path: Path, manifest: SegmentationManifest) -> None:
    lineage([*manifest.sensors, *manifest.derived])
    if manifest.encodings != {sensor.name: encoding_name(sensor) for sensor in manifest.streams}:
        raise InputError(f"{path} encodes a sensor in a way that this release does not. Upgrade fieldsense.")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    files = tuple(sorted(path.name for path in folder.iterdir() if path.name != MANIFEST))
    text = manifest.model_copy(update={"files": files}).model_dump_json(indent=2)
    (folder / MANIFEST).write_text(f"{text}\n", encoding="utf-8")


def depth_models(folder: Path, manifest: SegmentationManifest) -> dict[str, Path]:
    """Where the folder keeps the ONNX file of each sensor that comes from one."""
    names = [sensor.name for sensor in manifest.derived if sensor.settings]
    return {name: folder / _DEPTH_MODEL.format(number) for number, name in enumerate(names)}


def read_history(folder: Path) -> list[dict[str, Any]]:
    try:
        return json.loads((folder / HISTORY).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder / HISTORY} is missing or damaged. Copy the model folder again.") from error


def claim_folder(out: Path, force: bool) -> None:
    """Refuse a destination that is in use. Even `force` replaces nothing but a model."""
    if vacant(out, "model"):
        return
    if not (out / MANIFEST).is_file():
        raise InputError(f"{out} exists and is not a model. Give --out a new or empty folder.")
    if not force:
        raise InputError(f"{out} already holds a model. Use another --out, or --force to replace it.")


@contextmanager
def building(out: Path, force: bool) -> Iterator[Path]:
    """A folder to fill, which then takes the place of `out`. Files that the user put there are kept."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        yield new
        claim_folder(out, force)
        if not (out / MANIFEST).exists():
            new.replace(out)
            return
        replaced = {
            FLOW_MODEL,
            MAP,
            *(variant.file for variant in VARIANTS.values()),
            *(path.name for path in new.iterdir()),
        }
        # Outside the scratch folder, so that a failure below leaves the old model on disk.
        old = out.rename(Path(scratch).with_name(f"{Path(scratch).name}-old"))
        new.rename(out)
        for path in old.iterdir():
            if path.name not in replaced and not path.match(_DEPTH_MODEL.format("[0-9]")):
                path.rename(out / path.name)
        shutil.rmtree(old)
