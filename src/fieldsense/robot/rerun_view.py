"""A live view in Rerun, or a recording for it."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.sealed import replacing_sealed
from fieldsense.reports.motion_pictures import MOVING
from fieldsense.reports.trail_pictures import top_view
from fieldsense.robot.config import VIEWER, Outputs
from fieldsense.robot.lanes import Lane
from fieldsense.robot.overlay import caption, photo
from fieldsense.robot.stages.base import Scene, View
from fieldsense.robot.trail import TrailSettings

_JPEG_QUALITY, _TOP_VIEW_PX = 85, 256
_CLEAR = 0, 0, 0, 0
_BACKLOG, _PARTING_S = 4, 3
_HOST, _PORT = "127.0.0.1", "9876"


class RerunView:
    def __init__(self, rerun: Any, stream: Any, trail: TrailSettings | None) -> None:
        self._rr, self._stream, self._trail, self._named = rerun, stream, trail, False
        stream.log(
            "camera/motion",
            rerun.AnnotationContext([(0, "still", _CLEAR), (1, "moving", MOVING)]),
            static=True,
        )

    def __call__(self, scene: Scene) -> None:
        rr, log = self._rr, self._stream.log
        self._stream.set_time("stamp", timestamp=np.datetime64(scene.stamp_ns, "ns"))
        if (picture := photo(scene.frame)) is not None:
            log("camera/image", rr.Image(picture).compress(jpeg_quality=_JPEG_QUALITY))
        if scene.classes and not self._named:
            self._named = True
            names = [(i, *pair) for i, pair in enumerate(zip(scene.classes, scene.colors, strict=True))]
            log("camera/labels", rr.AnnotationContext([*names, (255, "unknown", _CLEAR)]), static=True)
        if scene.labels is not None:
            log("camera/labels", rr.SegmentationImage(scene.labels, opacity=0.5))
        if scene.moving is not None:
            log("camera/motion", rr.SegmentationImage(scene.moving.view(np.uint8), opacity=0.5))
        if (pose := scene.map_from_body) is not None:
            log("map/robot", rr.Arrows3D(origins=[pose[:3, 3]] * 3, vectors=pose[:3, :3].T, colors=np.eye(3)))
        words = [caption(scene)]
        if self._trail and (plan := scene.plan):
            log("trail", rr.Image(top_view(plan, _TOP_VIEW_PX, self._trail.width_m)))
            words.append(f"stop: {plan.stop}" if plan.stop else "following")
        log("status", rr.TextDocument("\n".join(filter(None, words))))


@contextmanager
def rerun_view(outputs: Outputs, trail: TrailSettings | None, sealed: bool) -> Iterator[View]:
    try:
        rerun = import_module("rerun")
    except ImportError as error:
        raise InputError(
            'The view needs Rerun. In the fieldsense folder, run: pip install ".[view]"'
        ) from error
    stream = rerun.RecordingStream("fieldsense")
    with ExitStack() as stack:
        try:
            if file := outputs.rerun_file:
                stream.save(stack.enter_context(replacing_sealed(file, sealed)))
            elif outputs.rerun == VIEWER:
                stream.connect_grpc(_start_viewer())
            else:
                stream.connect_grpc(outputs.rerun)
        except (RuntimeError, ValueError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise InputError(f"Rerun cannot open {outputs.rerun}: {cause}. Give FILE.rrd instead.") from error
        view = RerunView(rerun, stream, trail)
        if file:
            stack.callback(stream.disconnect)
            yield view
        else:
            yield stack.enter_context(_detached(view, stream))


def _start_viewer() -> str:
    """Its address. Rerun's own `spawn` listens on every interface. As with that, it outlives the run."""
    subprocess.Popen(
        [sys.executable, "-m", "rerun_cli", "--bind", _HOST, "--port", _PORT],
        env={**os.environ, "RERUN_APP_ONLY": "true"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    return f"rerun+http://{_HOST}:{_PORT}/proxy"


@contextmanager
def _detached(view: RerunView, stream: Any) -> Iterator[View]:
    """Rerun waits for ever for a viewer that is out of reach, and the robot must not."""

    def serve() -> None:
        for scene in scenes:
            view(scene)
        stream.disconnect()

    scenes, thread = Lane[Scene](_BACKLOG), threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield scenes.put
    finally:
        scenes.close()
        thread.join(_PARTING_S)
