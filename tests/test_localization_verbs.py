"""Every verb with the `fast` localiser."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from tiny import on_one_engine, real_data, save, without_pytorch
from tiny_map import CAMERA, PASSES, QUICK_MAP, pose_at, view, write_poses
from typer.testing import CliRunner

import fieldsense
from benchmarks import localization as benchmark
from fieldsense.cli.main import app
from fieldsense.datasets.localization.layout import Frame, LocalizationData
from fieldsense.errors import InputError
from fieldsense.formats.images import read_image
from fieldsense.formats.trajectories import read_trajectory, read_tum
from fieldsense.geometry.conventions import Convention
from fieldsense.scoring.mapping import Surveyor
from fieldsense.scoring.movers import movers
from fieldsense.streams.video import writing_video

TRUTH = PASSES["test/c"]
FRAMES = [view(pose)[0] for pose in TRUTH]


def near(pose, truth, tolerance=0.015):
    return pose is not None and np.abs(pose - truth).max() < tolerance


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.fixture
def copy(passes, tmp_path):
    return shutil.copytree(passes, tmp_path / "data", ignore=shutil.ignore_patterns("test"))


def rewrite(root, change, names=("train/a", "train/b")):
    for name in names:
        write_poses(root / name, [change(pose) for pose in PASSES[name]])


def test_a_stream_is_found_and_then_tracked_mostly_without_new_features(mapped, monkeypatch):
    from fieldsense.runtime.localization import mapped as module

    model, detect, detected = fieldsense.load(mapped), module.detect, []
    monkeypatch.setattr(module, "detect", lambda grey: detected.append(1) or detect(grey))
    results = [model(rgb=rgb, stamp=count / 10) for count, rgb in enumerate(FRAMES)]
    assert [result.state for result in results] == ["found"] + ["tracked"] * 9
    assert len(detected) <= 4
    assert all(near(result.world_from_camera, pose) for result, pose in zip(results, TRUTH, strict=True))
    assert results[0].previous_from_current is None
    assert near(results[5].previous_from_current, np.linalg.inv(TRUTH[4]) @ TRUTH[5])
    assert min(result.quality for result in results) > 0.7
    assert model(FRAMES[9], stamp=9).previous_from_current is None  # after a gap


def test_it_is_lost_elsewhere_or_blind_and_recovers_where_it_is_put_down(mapped):
    model = fieldsense.load(mapped)
    for rgb in view(TRUTH[0], room=1)[0], np.zeros_like(FRAMES[0]), FRAMES[0][:, ::-1]:
        assert near(model(FRAMES[0]).world_from_camera, TRUTH[0])
        lost = model(rgb)
        assert (lost.state, lost.world_from_camera, lost.previous_from_current, lost.quality) == (
            "lost",
            None,
            None,
            0,
        )
        assert bool(lost.faults) == (not rgb.any())
    model(view(pose_at(0, 0.05))[0])
    assert near(model(view(pose_at(1, 0.05))[0]).world_from_camera, pose_at(1, 0.05))


def test_something_that_passes_in_front_does_not_move_the_camera(mapped):
    model, thing = fieldsense.load(mapped), view(np.eye(4), room=2)[0][:, :60]
    for left in range(0, 120, 12):
        rgb = FRAMES[3].copy()
        rgb[:, left : left + 60] = thing
        assert near(model(rgb).world_from_camera, TRUTH[3], 0.03)


def test_another_camera_with_a_wide_lens_uses_the_same_map(mapped):
    camera = fieldsense.Camera(fx=260, fy=255, cx=190, cy=110, size=(400, 224), distortion=(-0.25, 0.06))
    rgb = view(TRUTH[4], camera)[0]
    result = fieldsense.load(mapped, camera=camera)(rgb)
    assert near(result.world_from_camera, TRUTH[4], 0.02)
    assert result.landmarks[:, 0].max() > 300
    with pytest.raises(InputError, match="calibrated for 192x144"):
        fieldsense.load(mapped)(rgb)


def test_predict_reads_no_pose_and_writes_no_row_for_a_lost_or_broken_frame(mapped, passes, tmp_path):
    data, out = shutil.copytree(passes, tmp_path / "data"), tmp_path / "out"
    (data / "test/c/poses.txt").write_text("nonsense")
    (data / "test/c/rgb/002.png").write_text("x")
    save(data / "test/c/rgb/005.png", view(TRUTH[5], room=1)[0])
    for _ in range(2):  # a rerun knows its own files
        result = command("predict", mapped, data / "test", "--out", out, "--kitti")
        assert (result.exit_code, "002.png is damaged" in result.stderr) == (1, True)
    assert "Localised 8 of 9 frames" in result.stdout
    for poses in read_tum(out / "c/poses.txt"), read_trajectory(out / "c/kitti.txt")[0]:
        assert list(poses) == [0, 1, 3, 4, 6, 7, 8, 9]
        assert all(near(pose, TRUTH[int(stamp)]) for stamp, pose in poses.items())
    assert list(read_tum(out / "c/odometry.txt")) == [1, 4, 7, 8, 9]
    with pytest.raises(InputError, match="own frames"):
        fieldsense.predict(mapped, data / "test", data / "test", force=True)


def test_predict_takes_a_video_and_needs_no_pytorch(mapped, tmp_path):
    with writing_video(tmp_path / "drive.mp4", (384, 288), 10) as add:
        for rgb in FRAMES[:4]:
            add(rgb)
    assert without_pytorch("predict", mapped, tmp_path / "drive.mp4", tmp_path)
    assert near(read_tum(tmp_path / "drive/poses.txt")[3], TRUTH[3], 0.03)


def test_evaluate_beats_retrieval_and_bench_and_explain_run(mapped, passes, tmp_path):
    files = "--json", tmp_path / "s.json", "--report", tmp_path / "r.html"
    assert "Nearest image" in command("evaluate", mapped, passes, *files).stdout
    scores = json.loads((tmp_path / "s.json").read_text())
    assert (scores["frames"], scores["lost"], scores["within"]) == (10, 0, 1)
    assert scores["median_m"] < 0.01 < 0.05 < scores["retrieval"]["median_m"]
    assert scores["degradations"]["darkness"]["lost"] < 3
    assert "between neighbouring frames" in (tmp_path / "r.html").read_text()
    timings = fieldsense.bench(mapped, size="256x192", seconds=0).timings
    assert [timing.case for timing in timings] == ["followed", "matched anew", "found", "lost"]
    shown = fieldsense.explain(mapped, passes, tmp_path / "e.html", frames="004").own.frames[0]
    assert int(next(iter(shown.maps)).split()[0]) > 100


def test_a_map_is_made_without_depth_and_extended_with_another_room(copy, tmp_path):
    first = on_one_engine(fieldsense.train, copy, tmp_path / "a", sensors="rgb", config=QUICK_MAP)
    assert first.validation["within"] == 1
    away, other = np.eye(4) + np.eye(4, k=3) * 50, tmp_path / "other"
    for count, pose in enumerate(PASSES["train/b"]):
        save(other / f"train/d/rgb/{count}.png", view(pose, room=1)[0])
    write_poses(other / "train/d", [away @ pose for pose in PASSES["train/b"]])
    shutil.copy(copy / "dataset.yaml", other)
    both = on_one_engine(fieldsense.train, other, tmp_path / "b", start_from=tmp_path / "a", config=QUICK_MAP)
    assert both.map.views == first.map.views + 8
    model = fieldsense.load(tmp_path / "b")
    assert near(model(FRAMES[2]).world_from_camera, TRUTH[2], 0.03)
    assert near(model(view(TRUTH[2], room=1)[0]).world_from_camera, away @ TRUTH[2], 0.03)


def test_what_can_move_is_told_by_labels_or_else_by_a_segmentation_model(copy, trained, dataset):
    yaml = (copy / "dataset.yaml").read_text() + "classes: [wall, Cars, box]\n"
    (copy / "dataset.yaml").write_text(yaml)
    labelled = Frame(FRAMES[0], None, labels=np.array([[0, 1, 2, 255]], np.uint8))
    assert movers(LocalizationData(copy), None)(labelled).tolist() == [[False, True, False, False]]
    (copy / "dataset.yaml").write_text(yaml + "movable: [box]")
    movable = movers(LocalizationData(copy), trained)
    assert movable(labelled).tolist() == [[False, False, True, False]]
    rgb, labels = (read_image(dataset / "test" / kind / "0030.png") for kind in ("rgb", "labels"))
    assert np.mean(movable(Frame(rgb, None)) == (labels[..., 0] == 2)) > 0.9


def test_check_finds_nothing_wrong_with_exact_poses(passes, tmp_path):
    audit = fieldsense.check(passes, tmp_path / "sheet.png")
    assert (audit.errors, audit.warnings, audit.splits["train"].poses) == ([], [], 30)
    assert max(audit.neighbours_px, audit.revisits_px) < 0.5
    assert audit.sheet.exists()


@pytest.mark.parametrize(
    "written",
    [
        Convention(direction="world-to-camera", axes="opengl"),
        Convention(axes="ros", quaternion="wxyz"),
        Convention(scale=0.01),
    ],
    ids=lambda convention: convention.line,
)
def test_check_names_the_convention_that_fits(copy, tmp_path, written):
    rewrite(copy, written.write)
    (error,) = fieldsense.check(copy, tmp_path / "sheet.png").errors
    assert f"`{written.line}`" in error


@pytest.mark.parametrize("camera", ["camera: {fx: 240, fy: 240, cx: 95.5, cy: 71.5}", ""])
def test_the_focal_length_that_fits_is_named(copy, tmp_path, camera):
    (copy / "dataset.yaml").write_text(f"task: localization\nsensors: {{depth: {{scale: 0.001}}}}\n{camera}")
    with pytest.raises(InputError, match="camera: ") as refusal:
        fieldsense.train(copy, tmp_path / "m", config=QUICK_MAP)
    assert float(re.search(r"fx: ([0-9.]+)", str(refusal.value))[1]) == pytest.approx(CAMERA.fx, rel=0.02)


def test_poses_that_have_drifted_by_the_second_visit_are_refused(copy, tmp_path):
    rewrite(copy, lambda pose: pose + np.eye(4, k=3) * 0.5, ["train/b"])
    with pytest.raises(InputError, match=r"seen again, the poses miss the images by \d\d px"):
        fieldsense.train(copy, tmp_path / "m", config=QUICK_MAP)
    assert not (tmp_path / "m").exists()


def test_a_short_pass_with_an_origin_of_its_own_is_refused(copy, tmp_path):
    shutil.copytree(copy / "train/b", copy / "train/z", ignore=shutil.ignore_patterns("00[3-7].png"))
    write_poses(copy / "train/z", [pose + np.eye(4, k=3) * 0.6 for pose in PASSES["train/b"][:3]])
    (error,) = fieldsense.check(copy, tmp_path / "sheet.png").errors
    assert "no common origin" in error
    assert "z/00" in error


def test_the_robots_own_body_is_neither_checked_nor_mapped(copy):
    for path in copy.glob("train/*/rgb/*"):
        save(path, np.vstack([read_image(path)[:110], view(np.eye(4), room=2)[0][110:]]))
    data = LocalizationData(copy)
    surveyor = Surveyor(data, data.runs("train"))
    surveyor.diagnose()
    points = surveyor.atlas(0.1)[0].points
    assert surveyor.found.errors == []
    assert np.mean(150 * points[:, 1] / points[:, 2] + 71.5 > 112) < 0.03  # it covers 24% of the frame


def test_a_straight_drive_gives_no_estimate_of_the_focal_length(tmp_path):
    poses = [np.eye(4) + np.eye(4, k=3) * 0.1 * count for count in range(6)]
    for count, pose in enumerate(poses):
        save(tmp_path / f"data/train/a/rgb/{count}.png", view(pose)[0])
    write_poses(tmp_path / "data/train/a", poses)
    (tmp_path / "data/dataset.yaml").write_text("task: localization")
    assert "fx: ..." in fieldsense.check(tmp_path / "data", tmp_path / "sheet.png").errors[0]


def test_a_camera_without_a_size_is_scaled_for_one_larger_frame(mapped, copy, tmp_path):
    frame = save(copy / "test/c/rgb/7.png", view(TRUTH[2], CAMERA.resized((256, 192)))[0])
    fieldsense.predict(mapped, frame, tmp_path / "out")
    assert near(read_tum(tmp_path / "out/c/poses.txt")[7], TRUTH[2])


def test_check_names_a_stray_pose_and_a_broken_file(copy, tmp_path):
    write_poses(
        copy / "train/a", [pose + np.eye(4, k=3) * (i == 9) for i, pose in enumerate(PASSES["train/a"])]
    )
    audit = fieldsense.check(copy, tmp_path / "sheet.png")
    assert (audit.errors, audit.warnings) == ([], ["Left out, as their poses contradict the images: a/009."])
    (copy / "train/b/depth/003.png").write_text("x")
    (error,) = fieldsense.check(copy, tmp_path / "sheet.png").errors
    assert "003.png is damaged" in error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sensors": "depth"}, "rgb and depth"),
        ({"model": "vlocnet+"}, "no model named"),
        ({"recipe": "thesis"}, "no recipe"),
    ],
)
def test_options_that_cannot_apply_are_refused(passes, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        fieldsense.train(passes, tmp_path / "m", **options)


def test_the_baselines_are_sound(passes, mapped):
    results = benchmark.main([str(passes), str(mapped), "--untrained", "--rounds", "1"])
    assert results["SIFT and PnP"]["median cm"] < 3 < results["nearest image"]["median cm"]


def test_a_stored_map_gives_its_stored_answers():
    stored = Path(__file__).parent / "stored"
    model, known = fieldsense.load(stored / "localization-1"), np.load(stored / "localization-1.npz")
    for rgb, pose in zip(known["frames"], known["poses"], strict=True):
        assert near(model(rgb).world_from_camera, pose, 0.01)


def test_redkitchens_poses_and_camera_pass_the_check(tmp_path):
    audit = fieldsense.check(real_data("redkitchen"), tmp_path / "sheet.png")
    assert (audit.errors, audit.warnings) == ([], [])
