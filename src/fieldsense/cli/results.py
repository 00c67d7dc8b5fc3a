"""What `predict` and `bench` print. They go by a result's fields, so as not to import every task."""

import sys
from pathlib import Path
from typing import Any

from rich.console import Console

from fieldsense.cli.tables import print_table
from fieldsense.reports.tables import Table, counted


def print_prediction(done: Any, out: Path) -> None:
    for failure in done.failed:
        print(f"error: {failure}", file=sys.stderr)
    if hasattr(done, "windows"):
        amount, place = counted(done.windows, "window"), out / "predictions.csv"
    else:
        amount, place = str(done.frames), out
        for (sensor, reason), frames in done.faults.items():
            print(f"{sensor} was left out of {frames} of {done.frames} frames: {reason}.", file=sys.stderr)
    said = f"Labelled {amount}"
    if getattr(done, "lost", None) is not None:
        said = f"Localised {done.frames - done.lost} of {counted(done.frames, 'frame')}"
    print(f"{said} in {done.seconds:.1f} s on {done.engine}: {place}")


def print_bench(result: Any, console: Console) -> None:
    if hasattr(result, "chunk_s"):
        title = (
            f"{result.model} on {result.threads} cores, for each new {result.chunk_s:g} s at {result.rate} Hz"
        )
        rows = [
            (t.engine, f"{t.median_ms:.2f}", f"{t.p95_ms:.2f}", f"{t.real_time:.0f}") for t in result.timings
        ]
        table = Table(title, ("engine", "median ms", "95% ms", "x real time"), rows)
    else:
        title = f"{result.model} at {result.size} on {result.threads} cores, frames in to answers out"
        cells = [
            (
                t.engine,
                t.case or " + ".join(t.sensors),
                *(f"{v:.1f}" for v in (t.median_ms, t.p95_ms, t.frames_per_s)),
            )
            for t in result.timings
        ]
        table = Table(title, ("engine", "frames", "median ms", "95% ms", "frames/s"), cells, names=2)
    print_table(table, console)
