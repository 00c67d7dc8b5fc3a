"""The `prepare` command."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fieldsense


def prepare(
    dataset: Annotated[Path, Argument(help="A data set, or a folder with a folder for each sensor.")],
    out: Annotated[Path, Option(help="A new folder for the data set.")],
    sensors: Annotated[
        str | None, Option(metavar="A,B", help="Those to write, such as rgb,hha. Also jet, ndvi, evi, nrg.")
    ] = None,
    register: Annotated[str | None, Option(metavar="A,B", help="Align these with the main camera.")] = None,
    per_frame: Annotated[bool, Option("--per-frame", help="Register each frame on its own.")] = False,
) -> None:
    """Write derived and registered sensors to disk."""
    done = fieldsense.prepare(**locals())
    for failure in done.failed:
        print(f"error: {failure}", file=sys.stderr)
    print(f"Wrote {done.frames} frames of {' + '.join(done.sensors)}: {out}")
    if done.registrations:
        from fieldsense.datasets.prepared import UNREGISTERED

        words = shlex.join([str(out / UNREGISTERED), "--sensors", ",".join(done.sensors)])
        print(f"For a model that registers frames itself: fieldsense train {words} --out MODEL")
    if done.failed:
        raise typer.Exit(1)
