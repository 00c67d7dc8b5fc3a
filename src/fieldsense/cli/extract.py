"""The `extract` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from typer import Argument, Option

import fieldsense
from fieldsense.cli.options import Force, Topics, named_topics

if TYPE_CHECKING:
    from fieldsense.workflows.extract import Contents
    from fieldsense.workflows.extraction.source import Written

_MOST_FAILURES = 5


def extract(
    bags: Annotated[list[Path], Argument(help="ROS 1 .bag files, or ROS 2 folders, .db3 or .mcap files.")],
    out: Annotated[
        Path | None, Option(help="A data set, new or to add to. Without it, list the topics.")
    ] = None,
    task: Annotated[str, Option(help="segmentation, motion, localization or terrain.")] = "segmentation",
    split: Annotated[str, Option(help="train, val or test.")] = "train",
    classes: Annotated[str | None, Option(metavar="A,B", help="The classes that you will label.")] = None,
    sensors: Annotated[
        str | None, Option(metavar="A,B", help="Of rgb, depth, nir, thermal, audio. Default: all found.")
    ] = None,
    topics: Topics = None,
    tolerance: Annotated[float, Option(help="The most seconds between paired frames.")] = 0.05,
    every: Annotated[str | None, Option(help="A step in frames, seconds or metres: 10, 2s, 0.5m.")] = None,
    varied: Annotated[int | None, Option(metavar="N", help="Keep the N frames that are least alike.")] = None,
    uncertain: Annotated[
        int | None, Option(metavar="N", help="Keep the N that --model is least sure of.")
    ] = None,
    model: Annotated[Path | None, Option(help="A segmentation model, for --uncertain.")] = None,
    world: Annotated[str | None, Option(metavar="FRAME", help="The tf frame to give poses in.")] = None,
    base: Annotated[str | None, Option(metavar="FRAME", help="The robot's own tf frame.")] = None,
    mount: Annotated[
        str | None, Option(metavar="X,Y,Z,YAW,PITCH,ROLL", help="The camera on the base: metres, radians.")
    ] = None,
    rate: Annotated[int | None, Option(metavar="HZ", help="Of sound that has no audio_info.")] = None,
    offset: Annotated[float, Option(help="Seconds to add to every stamp.")] = 0,
    force: Force = False,
) -> None:
    """Turn ROS bags into a data set, ready for labelling."""
    done = fieldsense.extract(**{**locals(), "topics": named_topics(topics)})
    if out is None:
        for contents in done.bags:
            _print_contents(contents)
        return
    for contents, written in zip(done.bags, done.written, strict=True):
        _print_written(contents.path, written)
    for failure in done.failed[:_MOST_FAILURES]:
        print(f"error: {failure}", file=sys.stderr)
    if len(done.failed) > _MOST_FAILURES:
        print(f"error: and {len(done.failed) - _MOST_FAILURES} more.", file=sys.stderr)
    masks = {"segmentation": "labels", "motion": "motion"}.get(task)
    labelling = f"put masks in {done.written[0].folder / masks}, and " if masks else ""
    if task == "terrain":
        labelling = f"put a label track beside each recording in {done.written[0].folder}, and "
    naming = f"list the classes in {out / 'dataset.yaml'}, " * (task == "segmentation" and not classes)
    print(f"Next, {naming}{labelling}run: fieldsense check {out}")
    if done.failed:
        raise typer.Exit(1)


def _print_contents(bag: "Contents") -> None:
    from fieldsense.cli.tables import print_table
    from fieldsense.reports.tables import Table

    marks = {topic: name + "?" * (len(found) > 1) for name, found in bag.sensors.items() for topic in found}
    rows = [(one.name, one.kind, marks.get(one.name, ""), f"{one.count:,}") for one in bag.topics]
    title = f"{bag.path}: ROS {bag.ros_version}, {bag.seconds:.1f} s"
    note = "Add --out DATASET to extract. --topic SENSOR=TOPIC chooses another topic, or settles a '?'."
    print_table(Table(title, ("topic", "type", "sensor", "messages"), rows, note, names=3), Console())


def _print_written(bag: Path, written: "Written") -> None:
    from fieldsense.reports.tables import counted

    parts = [counted(written.frames, "frame")] * bool(written.frames or [*written.topics] != ["audio"])
    parts += [f"{counted(written.poses, 'pose')} in {written.world or 'the odometry'}"] * bool(written.poses)
    parts += [counted(written.sound_files, "sound file")] * bool(written.sound_files)
    print(f"{bag}: wrote {', '.join(parts)} to {written.folder}")
    for sensor, topic in written.topics.items():
        print(f"  {sensor}: {topic}")
    if written.base:
        print(f"  base frame: {written.base}")
    for reason, count in written.dropped.items():
        print(f"  left out {counted(count, 'frame')} with {reason}")
    for warning in written.warnings:
        print(f"warning: {warning}", file=sys.stderr)
