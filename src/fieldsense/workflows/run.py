"""`run`: models together over a bag, a video, a camera or live ROS topics."""

import gc
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.formats.sealed import claim_sealed
from fieldsense.robot.clocks import Clock, ReplayClock
from fieldsense.robot.config import ROS, RobotConfig, read_config
from fieldsense.robot.intake import AUDIO, Intake, main_first
from fieldsense.robot.node import Node
from fieldsense.robot.outlet import Outlet, Sink, output_topics
from fieldsense.robot.overlay import OverlayVideo
from fieldsense.robot.pipeline import Pipeline, Run
from fieldsense.robot.recording import recording
from fieldsense.robot.rerun_view import rerun_view
from fieldsense.robot.rig import Rig
from fieldsense.robot.ros1 import Ros1
from fieldsense.robot.ros2 import Ros2
from fieldsense.robot.sources import REMEDY, open_source
from fieldsense.robot.stages.base import Stage, View
from fieldsense.robot.stages.localization import LocalizationStage
from fieldsense.robot.stages.motion import MotionStage
from fieldsense.robot.stages.segmentation import SegmentationStage
from fieldsense.robot.stages.terrain import TerrainStage
from fieldsense.runtime.folder import read_manifest
from fieldsense.workflows.load import load

_STAGES = {
    "segmentation": lambda model, config: SegmentationStage(model, config.trail, config.topics),
    "motion": lambda model, config: MotionStage(model, config.topics),
    "localization": lambda model, _: LocalizationStage(model),
    "terrain": lambda model, _: TerrainStage(model),
}
"""The most urgent first."""


def run(robot: Path | str, *, force: bool = False, stop: threading.Event | None = None) -> Run:
    """Run what a robot.yaml describes, until its source ends or a signal comes. Needs no PyTorch.

    Args:
        stop: Setting it ends the run as a signal does. The run may set it too.
    """
    path, stop = Path(robot), stop or threading.Event()
    config = read_config(path)
    _claim(config, force)
    stages = _stages(config, path)
    intake, main = _intake(config, stages, path)
    with ExitStack() as stack:
        stack.enter_context(_stopping_on_signals(stop))
        node: Node | None = None
        if config.ros:
            adapter = Ros1 if config.ros == "ros1" else Ros2
            node = adapter(config.outputs.namespace[1:].replace("/", "_"), config)
            stack.enter_context(closing(node))
        source = open_source(config, intake, main, node, stop, stack)
        for stage in stages if config.source not in ROS else ():
            intake.require(stage.needs, config.source, REMEDY)
        clock = (
            ReplayClock(config.realtime) if source.recording else Clock(node.stamp_ns) if node else Clock()
        )

        files, views, outputs = stack.enter_context(ExitStack()), list[View](), config.outputs
        sinks: list[Sink] = [node] if node else []
        sealed = not config.live
        if outputs.bag:
            sinks.append(files.enter_context(recording(outputs.bag, sealed)))
        if outputs.video:
            timed = config.live or config.realtime
            views.append(OverlayVideo(outputs.video, source.rate, timed, config.trail, files, sealed))
        if outputs.rerun:
            views.append(files.enter_context(rerun_view(outputs, config.trail, sealed)))
        names = [*(name for stage in stages for name in stage.outputs), "diagnostics"]
        send = Outlet(output_topics(names, outputs), sinks, clock)
        gc.freeze()  # a full collection of all that is loaded would hold up a frame
        stack.callback(gc.unfreeze)
        try:
            return Pipeline(config, intake, stages, clock, send, views, stop).run(source)
        except BaseException:
            if any(stage.done for stage in stages):
                files.close()  # what was recorded before a crash is kept
            raise


def _claim(config: RobotConfig, force: bool) -> None:
    outputs = config.outputs
    for path in filter(None, (outputs.bag, outputs.video, outputs.rerun_file)):
        if Path(config.source).resolve() in (path.resolve(), *path.resolve().parents):
            raise InputError(f"{path} would be written over the source. Give the output another place.")
        if config.live and path.is_file() and not force:
            raise InputError(
                f"{path} exists, and a live run cannot be had again. Use another name, or --force."
            )
        claim_sealed(path, force)


def _stages(config: RobotConfig, path: Path) -> list[Stage]:
    folders: dict[str, Path] = {}
    for folder in config.models:
        manifest = read_manifest(folder)
        if manifest.task in folders:
            raise InputError(
                f"{path}: {folders[manifest.task]} and {folder} are both for {manifest.task}. Keep one."
            )
        folders[manifest.task] = folder
        costs = config.trail.costs if config.trail and manifest.task == "segmentation" else ()
        if odd := [name for name in costs if name not in manifest.classes]:
            raise InputError(
                f"{path}: trail.costs names {odd[0]}, which is no class of {folder}. "
                f"{suggestion(odd[0], manifest.classes)}"
            )
    if config.trail and "segmentation" not in folders:
        raise InputError(f"{path}: `trail` needs a segmentation model. Add one to `models`.")
    if config.outputs.video and folders.keys() == {"terrain"}:
        raise InputError(f"{path}: a terrain model alone has no frames to show. Leave out outputs.video.")
    return [
        stage(load(folders[task], config.engine, config.threads), config)
        for task, stage in _STAGES.items()
        if task in folders
    ]


def _intake(config: RobotConfig, stages: list[Stage], path: Path) -> tuple[Intake, str]:
    """And the main sensor."""
    sensors = main_first(sensor for stage in stages for sensor in (*stage.needs, *stage.helpers))
    rig, placed = (
        Rig(sensors[0], config.frames, config.camera, config.mounting),
        any(s.placed for s in stages),
    )
    try:
        if config.microphone is not False and AUDIO not in sensors:
            raise InputError("no model listens to the microphone. Add a terrain model, or leave it out.")
        return Intake(sensors, rig, config.timing, config.topics, config.scales, placed), rig.main
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """A launcher and a terminal may each send one, so a second does no more than the first."""
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if in_main else []
    if in_main and hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    # From a thread, since the signal may come while this one holds the event's lock.
    before = {n: signal.signal(n, lambda *_: threading.Thread(target=stop.set).start()) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
