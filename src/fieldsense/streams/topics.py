"""Which topic is which sensor, by its type and the words in its name."""

import re
from collections.abc import Iterable, Mapping

from fieldsense.errors import InputError
from fieldsense.streams.messages import Topic

IMAGE_SENSORS = "rgb", "depth", "nir", "thermal"
SENSORS = *IMAGE_SENSORS, "audio", "odometry"
IMAGES = "Image", "CompressedImage"

_KINDS = {
    "audio": ("AudioDataStamped", "AudioStamped", "AudioData"),
    "odometry": ("Odometry", "PoseWithCovarianceStamped", "PoseStamped", "TransformStamped"),
}
"""The better first."""
_WORDS = {
    None: {"confidence", "disparity", "label", "labels", "mask", "overlay", "debug", "segmentation"},
    "depth": {"depth"},
    "thermal": {"thermal", "lwir", "boson", "lepton"},
    "nir": {"nir", "ir", "infra", "infrared"},
}
"""The first that fits a name decides. An image that none fits is from an ordinary camera."""
_COMMANDS = {"goal", "initialpose", "target", "setpoint", "waypoint"}
_TRANSPORT = re.compile(r"/compressed(Depth)?$")


def choose_topics(
    topics: Mapping[str, Topic],
    sensors: Iterable[str],
    named: Mapping[str, str] | None = None,
    remedy: str = "--topic {sensor}={topic}",
) -> dict[str, str]:
    """Sensor -> topic, without the sensors that have none. `remedy` is how the user adds to `named`."""
    named, chosen = named or {}, {}
    taken = {name.lstrip("/") for name in named.values()}
    free = {name: topic for name, topic in topics.items() if name.lstrip("/") not in taken}
    for sensor in sensors:
        if sensor in named:
            chosen[sensor] = _checked(topics, sensor, named[sensor])
        elif len(found := candidates(free, sensor)) > 1:
            raise InputError(
                f"{len(found)} topics could be {sensor}: {', '.join(found)}. "
                f"Choose one, as in {remedy.format(sensor=sensor, topic=found[0])}"
            )
        elif found:
            chosen[sensor] = found[0]
    return chosen


def candidates(topics: Mapping[str, Topic], sensor: str) -> list[str]:
    """The topics that fit a sensor best. Several are equally good."""
    filled = [topic for topic in topics.values() if topic.count != 0]
    if sensor in _KINDS:
        filled = [topic for topic in filled if not _words(topic.name) & _COMMANDS]
        by_kind = (sorted(topic.name for topic in filled if topic.kind == kind) for kind in _KINDS[sensor])
        return next(filter(None, by_kind), [])
    names = sorted(topic.name for topic in filled if topic.kind in IMAGES and _is(sensor, topic.name))
    # One camera's images may be there raw and compressed.
    names = [name for name in names if (raw := _TRANSPORT.sub("", name)) == name or raw not in names]
    better = {"rgb": {"rgb", "color", "colour"}, "depth": {"aligned", "registered"}}.get(sensor, set())
    return [name for name in names if _words(name) & better] or names


def info_topic(topics: Mapping[str, Topic], topic: str) -> str | None:
    """The camera_info of an image topic, or the audio_info of a sound's: the one in its namespace."""
    kind = "CameraInfo" if topics[topic].kind in IMAGES else "AudioInfo"
    place = _TRANSPORT.sub("", topic).split("/")[:-1]
    # A RealSense recording has NAME/image/data and NAME/info/camera_info.
    places = [place, *[place[:-1], [*place[:-1], "info"]] * (place[-1:] == ["image"])]
    infos = [
        name
        for name, other in sorted(topics.items())
        if other.kind == kind and other.count != 0 and name.split("/")[:-1] in places
    ]
    return max(infos, key=lambda name: len(_words(name) & _words(topic)), default=None)


def transform_topics(topics: Mapping[str, Topic], camera: str = "") -> list[str]:
    """Those nearest above the camera's topic, or else the only ones. Other robots reuse its frames' names."""
    chosen: list[str] = []
    for static in True, False:
        spaces = {
            name: f"/{name.lstrip('/')}".rpartition("/")[0]
            for name, topic in topics.items()
            if topic.kind in ("TFMessage", "tfMessage") and name.endswith("tf_static") == static
        }
        every = set(spaces.values())
        above = [space for space in every if f"/{camera.lstrip('/')}".startswith(f"{space}/")]
        own = max(above or (every if len(every) == 1 else ()), key=len, default=None)
        chosen += [name for name, space in spaces.items() if space == own]
    return chosen


def is_rectified(topic: str) -> bool:
    return bool(_words(topic) & {"rect", "rectified"})


def _is(sensor: str, name: str) -> bool:
    words = _words(name)
    # Gazebo's and other RGB-D cameras put their colour images under the name depth_camera.
    if "depth" in words and not re.search(r"depth(?!_?cam)", name.lower()):
        words.remove("depth")
    if sensor not in IMAGE_SENSORS:
        return _words(sensor) <= words
    return sensor == next((kind for kind, marks in _WORDS.items() if words & marks), "rgb")


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _checked(topics: Mapping[str, Topic], sensor: str, name: str) -> str:
    kinds = _KINDS.get(sensor, IMAGES)
    topic = topics.get(name) or topics.get(f"/{name}")
    if topic is None or topic.kind not in kinds or topic.count == 0:
        fitting = [one.name for one in topics.values() if one.kind in kinds and one.count != 0]
        fault = "is no topic" if topic is None else f"has no {' or '.join(kinds)} messages"
        raise InputError(f"{name} {fault}. These could be {sensor}: {', '.join(fitting) or 'none'}.")
    return topic.name
