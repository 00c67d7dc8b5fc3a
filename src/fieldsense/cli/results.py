"""What `predict` and `bench` print."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from fieldsense.workflows.bench import Bench
    from fieldsense.workflows.predict import Prediction


def print_prediction(done: Prediction, out: Path) -> None:
    for failure in done.failed:
        print(f"error: {failure}", file=sys.stderr)
    for (sensor, reason), frames in done.faults.items():
        print(f"{sensor} was left out of {frames} of {done.frames} frames: {reason}.", file=sys.stderr)
    print(f"Labelled {done.frames} in {done.seconds:.1f} s on {done.engine}: {out / 'labels'}")


def print_bench(result: Bench, console: Console) -> None:
    figures = (Column(title, justify="right") for title in ("median ms", "95% ms", "frames/s"))
    table = Table("engine", "sensors", *figures, box=None)
    for t in result.timings:
        numbers = (f"{value:.1f}" for value in (t.median_ms, t.p95_ms, t.frames_per_s))
        table.add_row(t.engine, Text(" + ".join(t.sensors)), *numbers)
    console.print(Text(f"{result.model} at {result.size} on {result.threads} cores, frames in to labels out"))
    console.print(table)
