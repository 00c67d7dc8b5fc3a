"""The `run` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

import fieldsense
from fieldsense.cli.options import Force


def run(
    robot: Annotated[Path, Argument(metavar="ROBOT.yaml", help="The models, source and outputs.")],
    force: Force = False,
) -> None:
    """Run models together over a bag, a video, a camera or ROS."""
    done = fieldsense.run(robot, force=force)
    for failure in done.failed:
        print(f"error: {failure}", file=sys.stderr)
    for task, count in done.done.items():
        unit = "chunks" if task == "terrain" else "frames"
        print(f"{task}: {count} {unit} done and {done.dropped[task]} dropped in {done.seconds:.1f} s")
    if done.failed:
        raise Exit(1)
