import io
import json
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console
from scipy.spatial.transform import Rotation

from fieldsense.cli.evaluation import print_evaluation
from fieldsense.geometry.poses import mounted_pose
from fieldsense.metrics.localization import LocalizationEvaluation, PoseScores, Track
from fieldsense.reports.localization import render_localization
from fieldsense.reports.localization_plots import ground_plane
from fieldsense.reports.localization_tables import headline, tables
from fieldsense.reports.tables import Table
from fieldsense.runtime.manifest import LocalizationManifest

NAN = np.nan


def ahead(metres):
    poses = np.tile(np.eye(4), (len(metres), 1, 1))
    poses[:, 2, 3] = metres
    poses[np.isnan(metres)] = NAN
    return poses


def track(truth, estimate, motion=None):
    motion = [NAN] * len(truth) if motion is None else motion
    return Track("a", list(map(str, truth)), *map(ahead, (truth, estimate, motion)), np.ones(len(truth)))


def evaluation(*tracks, **more):
    names = {"model": "runs/hall", "dataset": "hall", "split": "test", "engine": "fp32", "synthetic": True}
    return LocalizationEvaluation(**names, scores=PoseScores.of(tracks), tracks=tracks, **more)


def test_lost_frames_are_misses_and_unknown_ones_are_not_scored():
    run = track([0, 1, 2, 3, 4, NAN, NAN], [0.01, 1.02, 2.04, 3.2, NAN, 9, NAN])
    run.estimate[1, :3, :3] = Rotation.from_euler("y", 6, degrees=True).as_matrix()
    scores = PoseScores.of([run])
    assert (scores.frames, scores.lost, scores.within, scores.median_deg) == (5, 1, 0.4, 0)
    assert (scores.median_m, scores.worst_m) == pytest.approx((0.04, 0.2))
    assert scores.ate_m == pytest.approx(np.linalg.norm([0.01, 0.02, 0.04, 0.2]) / 2)


def test_motion_is_never_chained_across_a_gap_or_a_lost_frame():
    first = track([0, 1, 2, 3, 4, 5], [0, 1, NAN, 3, 4, 5], [70, 1.1, 70, 70, 1.1, 1.1])
    scores = PoseScores.of([first, track([9, 10, 11], [9, 10, 11], [70, NAN, 1.1])])
    assert (scores.median_m, scores.rpe_m, scores.drift_percent) == pytest.approx((0, 0.1, 10))
    assert scores.drift_lengths_m == (0.5, 1, 1.5)


def test_odometry_is_scored_without_any_pose():
    assert PoseScores.of([track([0, 1, 2], [NAN] * 3, [NAN, 1.1, 1.1])]).rpe_m == pytest.approx(0.1)


@pytest.mark.filterwarnings("error")
def test_a_model_that_is_always_lost_has_valid_json_and_tables():
    lost = evaluation(track([0, 1], [NAN, NAN]), retrieval=PoseScores.of([]))
    document = json.loads(json.dumps(lost.as_dict(), allow_nan=False))
    assert [document[key] for key in ("lost", "within", "median_m", "worst_m")] == [2, 0, None, None]
    assert (headline(lost)["Median error"], headline(lost)["Worst"]) == ("lost", "-")
    assert [table.title for table in tables(lost)] == ["Beside retrieval"]


@pytest.mark.parametrize("bend", [0, 0.05])
def test_trajectories_are_seen_from_above_whichever_way_is_up(bend):
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_rotvec([2, -1, 0.5]).as_matrix()
    poses = tilt @ [mounted_pose((x, bend * x**2, 1 + 0.01 * (x % 2)), 0) for x in range(20)]
    assert np.cross(*ground_plane(poses, np.empty((0, 3))).T) == pytest.approx(tilt[:3, 2], abs=0.01)


@pytest.mark.filterwarnings("error")
def test_the_report_and_the_terminal_say_the_same():
    runs = track([0, 1, 2, NAN], [0, 1.03, 2.03, 3], [NAN, 1, 1, 1]), track([7], [NAN])
    found = evaluation(*runs, degradations={"<blur>": PoseScores.of(runs[1:])}, ms_per_frame=12)
    manifest = LocalizationManifest(architecture={"name": "fast"}, size=(320, 240))
    page = render_localization(found, manifest, [], np.eye(3), [Table("The map", ["Points"], [["1,234"]])])
    print_evaluation(found, Console(file=(terminal := io.StringIO()), width=80))
    for text in "3.0 cm", "75.0%", "12.0 ms a frame", "Drift", "generated data":
        assert text in page
        assert text in terminal.getvalue()
    assert all(text in page for text in ("&lt;blur&gt;", "1,234", "320x240"))
    assert page.count("data:image/png") == 3
    assert "data:image" not in render_localization(replace(found, tracks=()), manifest, [])
