"""`bench`: how long a model takes on this machine."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from fieldsense.formats.documents import write_json
from fieldsense.formats.outputs import claim
from fieldsense.runtime.folder import read_manifest
from fieldsense.sensors.sizes import Size
from fieldsense.workflows.options import for_task

if TYPE_CHECKING:
    from fieldsense.workflows.terrain.bench import TerrainBench
    from fieldsense.workflows.timing import Bench


def bench(
    model: Path | str,
    *,
    size: str | Size | None = None,
    engine: str | None = None,
    threads: int | None = None,
    seconds: float = 1.5,
    json: Path | str | None = None,
    force: bool = False,
) -> Bench | TerrainBench:
    """Time each sound variant, and each sensor alone, with frames and network both at `size`.

    `size` is by default the model's working size. Each timing takes `seconds`.
    """
    if json:
        claim(Path(json), force)
    result = for_task(read_manifest(Path(model)).task, bench, locals() | {"json": None, "force": False})
    if json:
        write_json(Path(json), asdict(result), force)
    return result
