"""One leg of the closed loop: a simulated robot, what its sensors give it, and the truth that scores it."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.trail_training import CAMERA
from fieldsense.datasets.world import CLASSES, View
from fieldsense.datasets.world.course import Course
from fieldsense.datasets.world.forest import STRIP_M
from fieldsense.datasets.world.solids import Solids
from fieldsense.datasets.world.trail import HALF_WIDTH_M
from fieldsense.geometry.poses import mounted_pose
from fieldsense.robot.trail import Plan, TrailFollower, TrailSettings

SPEED, SIDE_M, HEIGHT_M = 0.9, 0.7, 1.2
TICK_S, FRAME_TICKS, LATENCY_TICKS = 0.05, 4, 4
SETTINGS = TrailSettings(width_m=SIDE_M, height_m=HEIGHT_M)

_LOOK_AHEAD_M, _FASTEST_TURN, _STEERING_LAG_S = 0.8, 1.0, 0.15
_PATIENCE_S, _HELP_M = 3.0, 4.0
_BLIND_EVERY_M = 150
_CORNERS = SIDE_M / 2 * np.array([1 + 1j, 1, 1 - 1j, -1j, -1 - 1j, -1, -1 + 1j, 1j])
_AROUND = np.exp(2j * np.pi * np.arange(180) / 180)


@dataclass(frozen=True)
class Spot:
    """A pose on the ground. Places are complex numbers, x + iy."""

    place: complex
    yaw: float

    def after(self, metres: float, turn: float) -> "Spot":
        return Spot(self.place + metres * np.exp(1j * (self.yaw + turn / 2)), self.yaw + turn)

    def outwards(self, places: np.ndarray) -> np.ndarray:
        return self.place + places * np.exp(1j * self.yaw)

    def inwards(self, places: np.ndarray) -> np.ndarray:
        return (places - self.place) * np.exp(-1j * self.yaw)

    def matrix(self, pitch: float = 0, roll: float = 0) -> np.ndarray:
        """Of the base frame."""
        pose = mounted_pose((self.place.real, self.place.imag, 0), self.yaw, pitch, roll)
        return pose @ mounted_pose((0, 0, 0), 0).T


@dataclass(frozen=True)
class Frame:
    view: View
    labels: np.ndarray
    plan: Plan
    blind: bool


@dataclass(frozen=True)
class Tick:
    """The truth after a step of the simulation."""

    spot: Spot
    moved: bool
    helped: bool
    blind: bool
    edge_m: float
    """From the robot's outline to the trail's edge. Negative when off it."""
    gap_m: float
    """From the robot's outline to the nearest solid. Negative when they touch."""
    frame: Frame | None


def drive(
    course: Course, length_m: float, segment: Callable[[View, float], np.ndarray], seed: int
) -> Iterator[Tick]:
    """Until the robot has driven `length_m`. One that stands for long, or is lost, is put back further on."""
    rng, follower = np.random.default_rng(seed), TrailFollower(SETTINGS, list(CLASSES), CAMERA)
    truth, odometry = _on_trail(course, 0), Spot(0, 0)
    scale, drift = 1 + rng.choice([-0.02, 0.02]), rng.choice([-0.005, 0.005])
    late, path, turning, driven, stood, tick = deque(), np.empty(0), 0.0, 0.0, 0.0, 0
    while driven < length_m:
        frame, blind = None, 0.5 <= driven / _BLIND_EVERY_M % 1 < 0.601
        if tick % FRAME_TICKS == 0:
            view = _sense(course, truth, driven, blind, rng)
            labels = segment(view, tick * TICK_S)
            frame = Frame(view, labels, follower(labels, view.depth_m, None, odometry.matrix()), blind)
            late.append((tick + LATENCY_TICKS, odometry.outwards(frame.plan.waypoints[:, :2] @ (1, 1j))))
        if late and late[0][0] <= tick:
            path = late.popleft()[1]
        wanted = pursue(odometry.inwards(path))
        if wanted is None:
            turning, stood = 0.0, stood + TICK_S
        else:
            turning += (wanted - turning) * TICK_S / _STEERING_LAG_S
            step, turn = SPEED * TICK_S, turning * TICK_S
            truth, driven, stood = truth.after(step, turn), driven + step, 0.0
            odometry = odometry.after(step * scale, turn * scale + drift * TICK_S + rng.normal(0, 0.001))
        edge_m = edge_margin(course, truth)
        helped = bool(stood > _PATIENCE_S or edge_m < -SIDE_M)
        gap_m = gap(course.solids(truth.place.real), truth)
        yield Tick(truth, wanted is not None, helped, blind, edge_m, gap_m, frame)
        if helped:
            truth, path, stood = _on_trail(course, truth.place.real + _HELP_M), np.empty(0), 0.0
            late.clear()
            follower.reset()
        tick += 1


def pursue(path: np.ndarray) -> float | None:
    """Pure pursuit: the rate of turn towards a path in the base frame, or None if there is none to follow."""
    if not len(path):
        return None
    fine = np.interp(np.arange(0, len(path) - 1, 0.1), np.arange(len(path)), path)
    ahead = fine[(fine.real > 0) & (np.abs(fine) >= _LOOK_AHEAD_M)]
    if not len(ahead):
        return None
    return float(np.clip(SPEED * 2 * ahead[0].imag / abs(ahead[0]) ** 2, -_FASTEST_TURN, _FASTEST_TURN))


def edge_margin(course: Course, robot: Spot) -> float:
    outline, x = robot.outwards(_CORNERS), robot.place.real + np.arange(-3, 3, 0.02)
    centre = x + 1j * course.trail.centre(x)[0]
    return float(HALF_WIDTH_M - np.abs(outline[:, None] - centre).min(axis=1).max())


def gap(solids: Solids, robot: Spot) -> float:
    """Metres, up to 1, from the robot's square to the nearest solid that it cannot pass under."""
    places = solids.centre[:, 0] + 1j * solids.centre[:, 1]
    near = np.flatnonzero(np.abs(places - robot.place) < 4)
    axes, ball = solids.axes[near], solids.profile[near, 2:] < 0

    def reach(directions: np.ndarray) -> np.ndarray:
        """How far each solid extends in each of (N, 3) directions. A cone counts as its cylinder."""
        local = directions @ axes
        across, along = np.hypot(local[..., 0], local[..., 1]), np.abs(local[..., 2])
        return np.where(ball, np.hypot(across, along), across + along)

    low = solids.centre[near, 2] - reach(np.array([[0, 0, 1.0]]))[:, 0] < HEIGHT_M
    near, axes, ball = near[low], axes[low], ball[low]
    towards = _AROUND * np.exp(1j * robot.yaw)
    apart = ((places[near, None] - robot.place) * towards.conj()).real
    apart -= reach(np.column_stack([towards.real, towards.imag, 0 * towards.real]))
    apart -= SIDE_M / 2 * (np.abs(_AROUND.real) + np.abs(_AROUND.imag))
    return float(apart.max(axis=1).min(initial=1))


def obstacles_in_the_way(course: Course, end_x: float) -> int:
    """How many obstacles before `end_x` a robot on the centre line would hit."""
    placed = (course.obstacles(strip) for strip in range(int(end_x // STRIP_M) + 1))
    passes = ((one, one.centre[0, 0] + np.arange(-2, 2, 0.2)) for one in placed if one.centre[0, 0] < end_x)
    return sum(any(gap(one, _on_trail(course, x)) < 0 for x in along) for one, along in passes)


def _on_trail(course: Course, x: float) -> Spot:
    y, slope = course.trail.centre(x)
    return Spot(complex(x, y), float(np.arctan(slope)))


def _sense(course: Course, truth: Spot, driven: float, blind: bool, rng: np.random.Generator) -> View:
    """The robot rocks by up to 1.7 degrees, depth is noisy, and blind RGB is by turns burnt out and black."""
    pitch, roll = 0.03 * np.sin(driven * np.array([2.1, 1.3]))
    view = course.render(truth.matrix(pitch, roll) @ CAMERA.base_from_camera, CAMERA)
    depth_m = view.depth_m + 0.002 * view.depth_m**2 * rng.standard_normal(view.depth_m.shape, np.float32)
    rgb = np.full_like(view.rgb, 0 if driven // _BLIND_EVERY_M % 2 else 255) if blind else view.rgb
    return replace(view, rgb=rgb, depth_m=depth_m)
