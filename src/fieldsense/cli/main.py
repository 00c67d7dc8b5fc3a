"""The command line. Each verb imports its workflow when it runs, so that `--help` answers at once."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from typer import Argument, Option

import fieldsense
from fieldsense.cli.baselines import baselines
from fieldsense.cli.explain import explain
from fieldsense.cli.extract import extract
from fieldsense.cli.label import label
from fieldsense.cli.options import (
    Config,
    Dataset,
    Engine,
    Force,
    Json,
    Model,
    Noise,
    Recipe,
    Sensors,
    Size,
    Split,
    Start,
    Threads,
    Topics,
    named_topics,
)
from fieldsense.cli.prepare import prepare
from fieldsense.cli.prune import prune
from fieldsense.cli.run import run
from fieldsense.cli.search import search
from fieldsense.errors import InputError

app = typer.Typer(
    help="Train perception models on your robot's frames and sound, and run them at sensor rate.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(fieldsense.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def demo(
    task: Annotated[str, Option(help="segmentation, terrain, motion or localization.")] = "segmentation",
    out: Annotated[Path, Option(help="The folder for everything it makes.")] = Path("fieldsense-demo"),
) -> None:
    """Train, evaluate and predict in a generated world."""
    from fieldsense.cli.evaluation import print_evaluation

    print_evaluation(fieldsense.demo(task, out), Console())
    print(f"Report: {(out / 'report.html').resolve()}")


@app.command()
def check(
    dataset: Dataset,
    sheet: Annotated[Path | None, Option(help="Where to draw the contact sheet.")] = None,
    sensors: Sensors = None,
    force: Force = False,
) -> None:
    """Count a data set, find its faults, and draw a contact sheet."""
    from fieldsense.cli.check import print_audit

    audit = fieldsense.check(dataset, sheet, force, sensors)
    print_audit(audit, Console())
    if audit.errors:
        raise InputError(audit.errors[0])


@app.command()
def train(
    dataset: Dataset,
    out: Annotated[Path, Option(help="The model folder to write.")],
    model: Annotated[
        str | None,
        Option(
            help="fast (the default) or fast-large. For one sensor also upnet, adapnet or adapnet++. "
            "For several also ssma, cmode, lfc, late, stack, average or maximum. "
            "For terrain: fast, terrainnet, terrainnet++, or m1 to m4. For motion: fast, smsnet or smsnet++. "
            "For localization: fast, vlocnet or vlocnet++."
        ),
    ] = None,
    sensors: Annotated[
        str | None, Option(metavar="A,B", help="Only these. hha, jet, ndvi, evi and nrg are computed.")
    ] = None,
    minutes: Annotated[float | None, Option(help="Optimise for this long.")] = None,
    steps: Annotated[int | None, Option(help="Optimise for this many steps.")] = None,
    seed: Annotated[int, Option(help="Seeds the new weights and the batches.")] = 0,
    size: Size = None,
    start_from: Start = None,
    config: Config = None,
    recipe: Recipe = None,
    noise: Noise = None,
    force: Force = False,
) -> None:
    """Train, export and check a model. The same command resumes."""
    fieldsense.train(**locals())


@app.command()
def evaluate(
    model: Model,
    dataset: Dataset,
    split: Split = None,
    json: Json = None,
    report: Annotated[Path | None, Option(help="Write an HTML page to this file.")] = None,
    sensors: Sensors = None,
    engine: Engine = None,
    flip: Annotated[bool, Option("--flip", help="Average with the mirrored frame.")] = False,
    scales: Annotated[str, Option(metavar="A,B", help="Average over these factors on the size.")] = "1",
    noise: Noise = None,
    degradations: Annotated[bool, Option(help="Score darkness, blur, noise and the rest.")] = True,
    force: Force = False,
) -> None:
    """Score a model on a labelled split."""
    options: dict[str, Any] = locals() | {"scales": [_number(part, "--scales") for part in scales.split(",")]}
    from fieldsense.cli.evaluation import print_evaluation

    print_evaluation(fieldsense.evaluate(**options), Console())


@app.command()
def predict(
    model: Model,
    source: Annotated[
        Path,
        Argument(metavar="INPUT", help="A split, folder, image, video, bag, sound file or mic[:DEVICE]."),
    ],
    out: Annotated[Path, Option(help="The folder to write to.")],
    sensors: Sensors = None,
    engine: Engine = None,
    threads: Threads = None,
    scales: Annotated[
        list[str] | None, Option("--scale", metavar="SENSOR=M", help="Metres per stored unit of depth.")
    ] = None,
    topics: Topics = None,
    overlays: Annotated[bool, Option("--overlays", help="Also draw the labels over the frames.")] = False,
    confidence: Annotated[bool, Option("--confidence", help="Also write confidence images.")] = False,
    seconds: Annotated[float | None, Option(help="Listen to a microphone for this long.")] = None,
    kitti: Annotated[bool, Option("--kitti", help="Also write poses in KITTI's format.")] = False,
    force: Force = False,
) -> None:
    """Label frames or sound, or find where frames were taken."""
    options: dict[str, Any] = locals() | {
        "scales": dict(map(_unit, scales or ())),
        "topics": named_topics(topics),
    }
    from fieldsense.cli.results import print_prediction

    done = fieldsense.predict(**options)
    print_prediction(done, out)
    if done.failed:
        raise typer.Exit(1)


@app.command()
def bench(
    model: Model,
    size: Size = None,
    engine: Engine = None,
    threads: Threads = None,
    json: Json = None,
    force: Force = False,
) -> None:
    """Time a model on this machine."""
    result = fieldsense.bench(**locals())
    from fieldsense.cli.results import print_bench

    print_bench(result, Console())


for _verb in run, extract, label, prepare, prune, explain, search, baselines:
    app.command()(_verb)


def _number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} takes numbers, not {text!r}. See --help.") from None


def _unit(text: str) -> tuple[str, float]:
    sensor, _, metres = text.rpartition("=")
    return sensor or "depth", _number(metres, "--scale")


def main() -> None:
    log = logging.getLogger("fieldsense")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"error: {error}. Check the path, its permissions and the free space.", file=sys.stderr)
        sys.exit(2)
