"""The trail follower on scenes whose geometry is known in closed form."""

from itertools import islice

import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks.trail_driving import Spot, drive, edge_margin, gap, obstacles_in_the_way
from fieldsense.datasets.world.course import Course
from fieldsense.datasets.world.solids import BALL, CYLINDER, Solids
from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import mounted_pose
from fieldsense.reports.trail_pictures import draw_plan
from fieldsense.robot.trail import BLOCKED, NO_SENSOR, NO_TRAIL, TrailFollower, TrailSettings

CLASSES = SKY, TRAIL, GRASS, ROCK = "sky", "trail", "grass", "rock"
MOUNT = mounted_pose((0, 0, 1), 0, 0.3)
CAMERA = Camera(fx=110, fy=110, cx=79.5, cy=59.5, size=(160, 120), base_from_camera=MOUNT.tolist())


def scene(trail=lambda x, y: abs(y) < 1, box=None, named=ROCK, ramp=(0, 0), camera=CAMERA, at=0.0):
    """Labels and depth from x = `at`, of ground with a (start, slope) ramp and a (low, high) box."""
    pixels = np.indices(camera.size).T.reshape(-1, 2)
    rays = np.column_stack([camera.rays(pixels), np.ones(len(pixels))]) @ MOUNT[:3, :3].T
    eye, (start, slope) = np.array([at, 0, 1]), ramp
    with np.errstate(all="ignore"):
        level = np.where(rays[:, 2] < 0, -1 / rays[:, 2], np.inf)
        sloped = (1 + slope * (start - at)) / (slope * rays[:, 0] - rays[:, 2])
        depth = np.where(at + level * rays[:, 0] < start, level, np.where(sloped > 0, sloped, np.inf))
        x, y, _ = (eye + rays * depth[:, None]).T
        labels = np.where(np.isinf(depth), 0, np.where(trail(x, y), 1, 2))
        if box:
            ends = (np.array(box)[:, None] - eye) / rays
            enter, leave = ends.min(0).max(1), ends.max(0).min(1)
            hit = (enter > 0) & (enter < np.minimum(leave, depth))
            depth[hit], labels[hit] = enter[hit], CLASSES.index(named)
    return labels.astype(np.uint8).reshape(camera.size[::-1]), depth.reshape(camera.size[::-1])


def follower(camera=CAMERA, **settings):
    return TrailFollower(TrailSettings(**settings), CLASSES, camera)


def cell(plan, x, y):
    return plan.grid.cells[plan.grid.cell_at(x, y)]


def y_at(plan, x):
    return np.interp(x, *plan.waypoints.T[:2])


@pytest.mark.parametrize("distortion", [(), (-0.25, 0.05, 0, 0)])
@pytest.mark.parametrize("with_depth", [False, True])
def test_the_grid_is_metric_and_the_path_finds_the_middle(distortion, with_depth):
    camera = CAMERA.model_copy(update={"distortion": distortion})
    labels, depth = scene(lambda x, y: abs(y - 0.4) < 1, camera=camera)
    plan = follower(camera)(labels, depth if with_depth else None)
    x, y = plan.grid.centres
    free = y[plan.grid.cells[:, np.abs(x - 2.5).argmin()] == 0]
    assert (free.min(), free.max()) == pytest.approx((-0.6, 1.4), abs=0.051)
    assert [cell(plan, *place) for place in [(3, -1), (0.3, 0), (-0.5, 0), (1, 3)]] == [100, -1, -1, -1]
    assert plan.stop is None
    assert plan.waypoints[0].tolist() == [0, 0, 0]
    assert y_at(plan, [2, 4, 6]) == pytest.approx(0.4, abs=0.06)


@pytest.mark.parametrize("side", [1, -1])
def test_it_follows_a_bend(side):
    x, y, yaw = follower()(*scene(lambda x, y: abs(np.hypot(x, y - 5 * side) - 5) < 1)).waypoints[:15].T
    assert np.hypot(x, y - 5 * side) == pytest.approx(5, abs=0.2)
    assert yaw == pytest.approx(side * np.arcsin(x / 5), abs=0.2)


@pytest.mark.parametrize(("named", "with_depth"), [(ROCK, False), (ROCK, True), (TRAIL, True)])
def test_it_passes_an_obstacle_with_clearance(named, with_depth):
    labels, depth = scene(box=((3, 0.1, 0), (3.5, 1, 0.3)), named=named)
    plan = follower()(labels, depth if with_depth else None)
    assert cell(plan, 3.02 if with_depth else 3.1, 0.5) == 100  # a row of pixels spans 9 cm there
    assert (y_at(plan, [3, 3.5]) <= 0.1 - 0.45).all()
    assert plan.waypoints[:, 1].min() >= -1 + 0.45
    assert plan.waypoints[-1, 0] > 5


def test_ground_behind_an_obstacle_is_unknown_and_a_high_branch_is_passed_under():
    assert cell(follower()(*scene(box=((3, -1, 0), (3.2, 1, 0.5)))), 4, 0) == -1
    branch = scene(box=((2, -2, 1.2), (2.1, 2, 1.4)))
    assert follower(height_m=1.1)(*branch).stop is None
    assert follower(height_m=1.5)(*branch).stop == BLOCKED


@pytest.mark.parametrize("ramp", [(0, 0.25), (0, -0.1), (2, 0.3), (2, -0.12)])
def test_a_slope_is_no_obstacle_and_moves_no_edge(ramp):
    plan = follower()(*scene(ramp=ramp))
    assert [cell(plan, 4.5, y) for y in (-1.1, -0.9, 0.9, 1.1)] == [100, 0, 0, 100]
    assert plan.waypoints[-1, 0] > 5


def test_an_obstacle_on_a_slope_is_one_whatever_its_class():
    plan = follower()(*scene(box=((3, 0.1, 0), (3.4, 1, 0.75)), named=TRAIL, ramp=(1, 0.2)))
    assert (cell(plan, 3.02, 0.5), cell(plan, 3.02, -0.5)) == (100, 0)


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"trail": lambda x, y: x < 0}, NO_TRAIL),
        ({"trail": lambda x, y: (abs(y) < 1) & (x < 2)}, BLOCKED),
        ({"box": ((2, -0.2, 0), (2.4, 0.2, 0.4))}, BLOCKED),
        ({"box": ((2, -5, 0), (9, 5, 0.25)), "named": TRAIL}, BLOCKED),
        ({"box": ((0.5, -5, 0), (1, 5, 3))}, BLOCKED),
        ({"ramp": (1.7, 0.8)}, BLOCKED),
        ({"ramp": (1.9, -0.45)}, BLOCKED),
    ],
)
def test_it_stops_and_says_why(how, reason):
    plan = follower()(*scene(**how))
    assert (plan.stop, plan.waypoints.shape) == (reason, (0, 3))


def test_without_sure_labels_it_stops_whatever_it_remembers():
    (labels, depth), follow = scene(), follower(min_confidence=0.5)
    assert follow(labels, depth, np.full(labels.shape, 0.6), np.eye(4)).stop is None
    assert follow(labels, depth, np.full(labels.shape, 0.4), np.eye(4)).stop == NO_SENSOR
    assert follow(np.full_like(labels, 255), depth, None, np.eye(4)).stop == NO_SENSOR


def test_a_class_with_a_cost_is_used_only_when_needed():
    follow = follower(costs={TRAIL: 0, GRASS: 60})
    assert y_at(follow(*scene(lambda x, y: abs(y - 0.9) < 0.6)), 4) == pytest.approx(0.9, abs=0.2)
    plan = follow(*scene(box=((3, -1, 0), (3.2, 0.3, 0.2))))
    assert cell(plan, 3, 1.5) == 60
    assert y_at(plan, 3.1) >= 0.75


def test_holes_and_stray_returns_in_depth_stop_nothing():
    (labels, depth), rng = scene(), np.random.default_rng(0)
    depth[rng.random(depth.shape) < 0.2] = np.nan
    depth[::7, ::7] *= 0.5
    for broken in depth, np.zeros_like(depth):
        assert follower()(labels, broken).waypoints[-1].tolist() == pytest.approx([6, 0, 0], abs=0.11)


def test_odometry_keeps_an_obstacle_that_has_left_the_view():
    follow, start = follower(), Spot(7 - 3j, 2.0)
    for at in np.arange(0, 2.6, 0.5):
        frame = scene(box=((2.9, 0.5, 0), (3, 1, 0.2)), at=at)
        plan = follow(*frame, None, start.after(at, 0).matrix())
    assert (cell(plan, 0.4, 0.7), cell(plan, 0.4, 0)) == (100, 0)
    assert y_at(plan, 0.5) < 0
    follow.reset()
    assert cell(follow(*frame, None, start.after(at, 0).matrix()), 0.4, 0.7) == -1


def test_frames_may_have_any_scale():
    labels, depth = scene(lambda x, y: abs(y - 0.4) < 1)
    large = labels.repeat(4, 0).repeat(4, 1)
    expected = follower()(labels, depth).waypoints
    assert follower()(large, depth[..., None]).waypoints == pytest.approx(expected)
    assert follower(CAMERA.model_copy(update={"size": None}))(labels, depth).waypoints == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("mount", "message"),
    [
        (None, "needs camera.base_from_camera"),
        (2 * MOUNT, "not a rigid pose"),
        (mounted_pose((0, 0, 0), 0), "height of 0 m"),
        (np.eye(4) + np.eye(4, k=1) * (0, 0, 0, 1), "too little of the ground"),
        (mounted_pose((0, 0, 1), np.pi), "too little of the ground"),
    ],
)
def test_a_bad_mount_is_named(mount, message):
    rows = None if mount is None else tuple(map(tuple, mount))
    with pytest.raises(InputError, match=message):
        follower(CAMERA.model_copy(update={"base_from_camera": rows}))


def test_other_bad_input_is_named():
    labels, depth = scene()
    with pytest.raises(InputError, match="Did you mean trail"):
        follower(costs={"trial": 0})
    with pytest.raises(ValidationError):
        TrailSettings(costs={TRAIL: 100})
    for frames, message in [
        ((labels[:60],), "labels is 160x60"),
        ((labels, np.ones(labels.shape, np.uint16)), "depth_m is uint16"),
        ((labels, depth, None, np.eye(3)), "odom_from_base"),
    ]:
        with pytest.raises(InputError, match=message):
            follower()(*frames)


def test_the_picture_puts_the_lane_where_it_is():
    black = np.zeros((120, 160, 3), np.uint8)
    picture = draw_plan(black, follower()(*scene(lambda x, y: abs(y - 0.8) < 1)), CAMERA)
    u, v, w = CAMERA.matrix @ MOUNT[:3, :3].T @ (4, 0.8, -1)
    assert picture[round(v / w), round(u / w)].any()
    assert not picture[round(v / w), 159 - round(u / w)].any()
    red, _, blue = picture[36, 160 + 60 - 14].tolist()  # 4 m ahead and 0.8 m left, at 17.8 pixels a metre
    assert blue > red + 50
    assert draw_plan(black, follower()(np.full((120, 160), 255, np.uint8)), CAMERA)[:, :160].any()


def test_the_benchmark_measures_the_robots_whole_outline():
    for profile, centre, axes, expected in [
        (BALL, (0, 1, 0), np.diag([0.2, 0.4, 0.2]), 0.25),
        (BALL, (0.85, 0.85, 0), 0.3 * np.eye(3), np.hypot(0.5, 0.5) - 0.3),
        (CYLINDER, (0, 1, 0), np.array([[0, 0.2, 0], [0, 0, 0.7], [0.2, 0, 0]]), -0.05),
        (BALL, (0, 0, 3), np.eye(3), 1),
    ]:
        solid = Solids(np.array([centre]), axes[None], np.array([profile]), np.zeros(1), np.zeros(1))
        assert gap(solid, Spot(0, 0)) == pytest.approx(expected, abs=1e-3)


def test_a_robot_drives_past_what_lies_on_the_course():
    course = Course(100, 200)
    assert course.trail.radius(np.arange(0, 200, 0.1)).min() == pytest.approx(5, abs=0.02)
    assert edge_margin(course, Spot(1j * (course.trail.centre(0)[0] + 2), 0)) < 0
    past_x = course.obstacles(0).centre[0, 0] + 1
    assert obstacles_in_the_way(course, past_x) == 1
    for tick in islice(drive(course, 30, lambda view, _: view.labels, 0), 600):
        assert min(tick.edge_m, tick.gap_m) > 0.05
        assert not tick.helped
        if tick.spot.place.real > past_x:
            break
    assert tick.spot.place.real > past_x
