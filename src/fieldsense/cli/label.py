"""The `label` command."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fieldsense


def label(
    dataset: Annotated[Path, Argument(help="Frames, poses and sound, as `extract` writes them.")],
    terrain: Annotated[Path, Option(help="A terrain model.")],
    out: Annotated[Path, Option(help="A new folder for the data set.")],
    width: Annotated[float, Option(help="Of the labelled strip, in metres.")] = 0.5,
    reach: Annotated[float, Option(help="Metres of the path to draw into each frame.")] = 8.0,
    wheel: Annotated[
        tuple[float, float], Option(metavar="X Y", help="The wheel that is heard, in the base frame.")
    ] = (0.0, 0.0),
    base_height: Annotated[
        float | None, Option(help="Of the base frame above the ground, in metres. base_footprint needs none.")
    ] = None,
    min_confidence: Annotated[float, Option(help="Sound under this labels nothing.")] = 0.8,
) -> None:
    """Label the path that was driven with what the microphone heard."""
    done = fieldsense.label(**locals())
    from fieldsense.datasets.driving.labeller import TRAINING

    for failure in done.failed:
        print(f"error: {failure}", file=sys.stderr)
    total = sum(done.pixels.values())
    print(f"Labelled {done.frames} frames, and left out {done.unlabelled} with no path that was heard: {out}")
    if done.incomplete:
        print(f"Also left out {done.incomplete} with no file for one of the sensors.")
    print(", ".join(f"{name} {count / total:.0%}" for name, count in done.pixels.items()))
    words = shlex.join([str(out), "--config", str(out / TRAINING)])
    print(f"To train on them: fieldsense train {words} --out MODEL")
    if done.failed:
        raise typer.Exit(1)
