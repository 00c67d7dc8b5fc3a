"""Arguments and options that several verbs take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fieldsense.errors import InputError

Dataset = Annotated[Path, Argument(help="A folder with a dataset.yaml, or such a file.")]
Model = Annotated[Path, Argument(help="A model folder.")]
Sensors = Annotated[str | None, Option(metavar="A,B", help="Only these sensors.")]
Size = Annotated[str | None, Option(metavar="WxH", help="The size at which the network works.")]
Engine = Annotated[str | None, Option(help="Such as openvino or onnxruntime-fp32. Default: the fastest.")]
Threads = Annotated[int | None, Option(min=1, help="How many cores to use. Default: all.")]
Json = Annotated[Path | None, Option(help="Write the figures to this file.")]
Force = Annotated[bool, Option("--force", help="Replace what is in the way.")]
Split = Annotated[str | None, Option(help="Default: test, or val if there is none.")]
Start = Annotated[Path | None, Option("--from", help="A model to fine-tune.")]
Config = Annotated[Path | None, Option(help="A YAML file of further settings.")]
Recipe = Annotated[str | None, Option(help="default, or thesis for the published schedule.")]
Noise = Annotated[Path | None, Option(help="For terrain: a folder of noise by category, or DEMAND.")]
Topics = Annotated[
    list[str] | None, Option("--topic", metavar="SENSOR=TOPIC", help="Where a bag's names do not tell.")
]


def named_topics(texts: list[str] | None) -> dict[str, str]:
    named = {}
    for text in texts or ():
        sensor, _, topic = text.partition("=")
        if not (sensor and topic):
            raise InputError(f"--topic takes SENSOR=TOPIC, as in rgb=/camera/image_raw, not {text}.")
        named[sensor] = topic
    return named
