"""A video, a camera or a microphone, dressed as ROS topics so that one pipeline serves them all."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.robot.messages import IMAGE, header, image
from fieldsense.streams.messages import Message, Topic
from fieldsense.streams.microphone import microphone
from fieldsense.streams.video import Video

_AUDIO, _AUDIO_INFO = "/microphone/audio", "/microphone/audio_info"
MICROPHONE = {_AUDIO: Topic(_AUDIO, "AudioData"), _AUDIO_INFO: Topic(_AUDIO_INFO, "AudioInfo")}
_RETRY_S = 0.5


def camera_topics(sensor: str) -> dict[str, Topic]:
    return {f"/{sensor}": Topic(f"/{sensor}", IMAGE)}


def video_messages(video: Video, sensor: str) -> Iterator[Message]:
    """Stamps start at 1 s, since to ROS 0 is no time at all."""
    for rgb in video:
        yield _picture(sensor, rgb, round((1 + (video.reached - 1) / (video.rate or 30)) * 1e9))


def open_camera(device: str) -> cv2.VideoCapture:
    """`device` is a number, a path, or whatever else OpenCV opens."""
    capture = cv2.VideoCapture(int(device)) if device.isdecimal() else cv2.VideoCapture(device)
    if not capture.isOpened():
        hint = "your permission to read it" if Path(device).exists() else "that it is plugged in and free"
        raise InputError(f"The camera {device} cannot be opened. Check {hint}.")
    return capture


def camera_messages(
    capture: cv2.VideoCapture, device: str, sensor: str, stop: threading.Event
) -> Iterator[Message]:
    """A camera that fails is opened again until it is back."""
    while not stop.is_set():
        got, bgr = capture.read()
        if got:
            yield _picture(sensor, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), time.time_ns())
            continue
        capture.release()
        if not stop.wait(_RETRY_S):
            with suppress(InputError):
                capture = open_camera(device)
    capture.release()


def microphone_messages(device: int | str | None, stop: threading.Event) -> Iterator[Message]:
    """One that fails after it has worked is opened again until it is back."""
    worked = False
    while not stop.is_set():
        try:
            origin_s = None
            for sound, rate, start_s in microphone(device):
                if origin_s is None:
                    worked, origin_s = True, time.time() - start_s - len(sound) / rate
                    form = {"sample_format": "F32LE", "sample_rate": rate, "channels": sound[0].size}
                    yield Message(_AUDIO_INFO, 0, "", SimpleNamespace(**form))
                stamp_ns = round((origin_s + start_s) * 1e9)
                yield Message(_AUDIO, stamp_ns, "microphone", SimpleNamespace(data=sound.tobytes()))
        except InputError:
            if not worked:
                raise
            stop.wait(_RETRY_S)


def _picture(sensor: str, rgb: NDArray[Any], stamp_ns: int) -> Message:
    return Message(f"/{sensor}", stamp_ns, "", SimpleNamespace(**image(header(stamp_ns, ""), rgb).fields))
