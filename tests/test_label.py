"""Labels from driving, against a straight drive that is worked out by hand."""

import shutil
from decimal import Decimal
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from tiny import save
from tiny_recordings import Recorder, matrix
from tiny_sounds import record, rolling
from typer.testing import CliRunner

import fieldsense
from benchmarks.driving import agreement
from fieldsense.cli.main import app
from fieldsense.datasets.driving.hearing import Span, sure_spans
from fieldsense.datasets.driving.painting import Painter
from fieldsense.datasets.driving.track import tracks
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.datasets.world.paving import PavedWorld, write_drive
from fieldsense.datasets.world.wheels import SURFACES
from fieldsense.errors import InputError
from fieldsense.formats.trajectories import read_tum, write_tum
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import mounted_pose
from fieldsense.runtime.terrain import Window

START = 1_700_000_000
YAML = """task: segmentation
base_frame: base_footprint
sensors: {depth: {scale: 0.001}}
camera: {fx: 100, fy: 100, cx: 40, cy: -0.5,
  base_from_camera: [[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1]]}
"""
AHEAD_M = 100 / (np.arange(60) + 0.5)
"""What each row sees, from a level camera 1 m up."""


def window(start_s, label, confidence=1.0):
    return Window(start_s, start_s + 1, label, confidence, -20, np.zeros(2))


def stand_in(monkeypatch, classes, surface_at):
    """A terrain model that names the surface at the middle of each window."""
    model = SimpleNamespace(
        manifest=SimpleNamespace(window=1, hop_s=0.5, clip_s=1),
        classes=classes,
        colors=[(10 * n, 90, 90) for n in range(len(classes))],
        read=lambda path: [window(start, surface_at(start + 0.5)) for start in np.arange(0, 11, 0.5)],
    )
    monkeypatch.setattr("fieldsense.workflows.label.load", lambda *_: model)


@pytest.fixture
def drive(tmp_path, monkeypatch):
    """North at 1 m/s for 12 s: grass for 4 m, and then gravel. A stone hides the gravel's left half."""
    stand_in(monkeypatch, ("grass", "gravel"), lambda time: "grass" if time < 4 else "gravel")
    folder = tmp_path / "drive" / "train"
    poses = {START + n / 8: mounted_pose((5, n / 8, 1), np.pi / 2) for n in range(97)}
    write_tum(folder / "poses.txt", poses)
    record(
        folder / "audio" / f"{START}.000000.flac", np.concatenate([rolling("grass", 4), rolling("gravel", 8)])
    )
    depth_m = np.tile(np.where(AHEAD_M < 60, AHEAD_M, 0)[:, None], 80)
    depth_m[:22, :40] = 3
    for name in (f"{START}.000000", f"{START + 11}.500000"):
        save(
            folder / "rgb" / f"{name}.png",
            np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype="u1"),
        )
        save(folder / "depth" / f"{name}.png", (1000 * depth_m).astype(np.uint16))
    (folder.parent / "dataset.yaml").write_text(YAML)
    return folder.parent


def labelled(drive, terrain="model", **options):
    out = drive.with_name("labelled")
    shutil.rmtree(out, ignore_errors=True)
    fieldsense.label(drive, terrain, out, **options)
    data = SegmentationData(out)
    return data.read_labels(data.frames("train")[0])


def expected(gravel_until=8.0, left_m=0.0):
    """Windows that straddle 4 m hear from 3 m to 4.5 m."""
    rows = np.select([AHEAD_M < 3, AHEAD_M < 4.5, gravel_until > AHEAD_M], [0, 255, 1], 255)
    on_strip = np.abs((40 - np.arange(80)) / 100 * AHEAD_M[:, None] - left_m) < 0.25
    labels = np.where(on_strip, rows[:, None], 255)
    labels[:22, :40] = 255
    return labels


def test_the_command_writes_the_path_as_a_data_set(drive):
    out = drive.with_name("labelled")
    words = ["label", str(drive), "--terrain", "model", "--out", str(out), "--reach", "7.4"]
    shutil.copy(drive / f"train/rgb/{START}.000000.png", drive / f"train/rgb/{START}.500000.png")
    said = CliRunner().invoke(app, words).output
    assert "Labelled 1 frames, and left out 1" in said
    assert "left out 1 with no file for one of the sensors" in said
    data = SegmentationData(out)
    assert data.survey(data.frames("train")).pixels.all()
    assert (data.read_labels(data.frames("train")[0]) == expected(7.375)).all()
    assert "model-labelled" in (out / "dataset.yaml").read_text()
    assert "crop: [64, 64]" in (out / "training.yaml").read_text()
    with pytest.raises(InputError, match="is in use"):
        fieldsense.label(drive, "model", out)


def test_a_real_model_hears_the_same(drive, listening, monkeypatch):
    monkeypatch.undo()
    labels = labelled(drive, listening, min_confidence=0.5)  # asphalt, grass, gravel
    assert {*labels[AHEAD_M < 4].flat} - {255} == {1}
    assert {*labels[AHEAD_M > 4].flat} - {255} == {2}


def test_what_extract_writes_is_labelled(drive):
    recorder = Recorder("ros1")
    recorder.camera_info("/color/camera_info", (80, 60), 100)
    recorder.image("/color/image_raw", 0, np.zeros((60, 80, 3), np.uint8), "camera_optical")
    recorder.tf("base_link", "camera_optical", mounted_pose((0, 0, 0.5), 0))
    for time in np.arange(97) / 8:
        recorder.odometry(time, matrix([5, time, 0], [np.pi / 2, 0, 0]))
    recorder.audio_info(1000)
    recorder.audio(12, np.arange(12_000))
    fieldsense.extract(recorder.save(drive / "run"), drive / "extracted")
    ahead_m = 50 / (np.arange(30) + 0.5)
    wanted = np.select([ahead_m < 3, ahead_m < 4.5, ahead_m < 7], [0, 255, 1], 255)
    with pytest.raises(InputError, match=r"base_link is not known to be on the ground.*--base-height"):
        labelled(drive / "extracted")
    assert labelled(drive / "extracted", reach=7, base_height=0)[30:, 40].tolist() == wanted.tolist()


def test_the_strip_follows_the_wheel_under_a_raised_base(drive):
    (drive / "dataset.yaml").write_text(YAML.replace("[0, -1, 0, 1]", "[0, -1, 0, 0.7]"))
    assert (labelled(drive, wheel=(0, -0.333), base_height=0.3, reach=7) == expected(7, -0.333)).all()


@pytest.mark.parametrize("fault", ["gap", "jump"])
def test_the_path_ends_where_the_poses_break(drive, fault):
    poses = read_tum(drive / "train" / "poses.txt")
    for time in [time for time in poses if time > START + 6]:
        if fault == "jump":
            poses[time][1, 3] += 1
        elif time < START + 7:
            del poses[time]
    write_tum(drive / "train" / "poses.txt", poses)
    assert (labelled(drive) == expected(6)).all()


def test_sequences_are_kept_apart(drive):
    (drive / "train").rename(drive / "north")
    for name in ("a", "b"):
        shutil.copytree(drive / "north", drive / "train" / name)
    assert (labelled(drive, reach=7) == expected(7)).all()
    names = [frame.name for frame in SegmentationData(drive.with_name("labelled")).frames("train")]
    assert names == [f"a_{START}.000000", f"b_{START}.000000"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: (d / "train" / "poses.txt").unlink(), "has no poses.txt"),
        (lambda d: shutil.rmtree(d / "train" / "audio"), "has no sound"),
        (lambda d: next(d.glob("*/audio/*")).rename(d / "train/audio/0.flac"), "but the sound from 1.0"),
        (lambda d: next(d.glob("*/audio/*")).rename(d / "train/audio/mic.flac"), "no time in its name"),
        (lambda d: (d / "dataset.yaml").write_text(YAML.partition("camera")[0]), "how the camera is mounted"),
        (lambda d: (d / "dataset.yaml").write_text(YAML.replace("-1, 0, 1]", "-1, 0, 0]")), "--base-height"),
        (lambda d: (d / "dataset.yaml").write_text(YAML.replace("base_frame", "#")), "not known to be on"),
        (lambda d: (d / "dataset.yaml").write_text(YAML.replace("0.001", "0.01")), "Depth disagrees"),
        (lambda d: (d / "dataset.yaml").write_text(YAML + "poses: {axes: opengl}"), "optical frame"),
    ],
)
def test_faults_are_named_and_leave_nothing(drive, spoil, message):
    spoil(drive)
    with pytest.raises(InputError, match=message):
        labelled(drive)
    assert [*drive.parent.iterdir()] == [drive]


def test_silence_doubt_and_what_a_model_remembers_are_left_out():
    answers = [("silence", 1)] * 6 + [("grass", 1)] * 6 + [("grass", 0.5)] * 6 + [("gravel", 1)] * 3
    windows = [window(n / 2, *answer) for n, answer in enumerate(answers)]
    assert [*sure_spans(windows, ["gravel", "grass"], 0.8)] == [Span(4, 5.5, 1)]
    assert [*sure_spans(windows, ["gravel", "grass"], 0.8, memory_s=1)] == [Span(4, 4.5, 1)]


def test_jitter_at_rest_is_no_distance():
    jitter = np.random.default_rng(0).normal(0, 0.01, (500, 3))
    poses = {Decimal(n): mounted_pose(position, 0) for n, position in enumerate(jitter)}
    assert [track.metres[-1] for track in tracks(poses, np.eye(4)[[3, 3]], [])] == [0]


def test_distortion_agrees_with_opencv_and_folds_nothing_into_view():
    camera = Camera(fx=150, fy=150, cx=80, cy=40, size=(160, 120), distortion=(-0.25, 0, 0.01, 0))
    rungs = np.array([[(0.7, 1, z), (1.2, 1, z)] for z in (-1, 0.6, 2.5, 4, 9)])
    labels, _ = Painter(camera).paint(rungs, np.uint8([0, 1, 2, 3]))
    points = np.array([(x, 1, z) for z in (2.7, 3.8) for x in (0.65, 0.75, 1.15, 1.25)])
    pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera.matrix, camera.coefficients)[0]
    assert labels[tuple(np.rint(pixels[:, 0].T[::-1]).astype(int))].tolist() == [255, 2, 2, 255] * 2
    assert 0 not in labels  # OpenCV puts (1, 1, 0.6), beside the robot, in the picture


def test_a_crest_hides_the_path_behind_it():
    rungs = np.array([[(-1, y, z), (1, y, z)] for y, z in ((1, 1), (0.5, 3), (2, 6), (2, 9))])
    camera = Camera(fx=30, fy=30, cx=20, cy=0, size=(40, 30))
    assert (Painter(camera).paint(rungs, np.uint8([255, 1, 1]))[0][6:] == 255).all()


def test_the_labels_of_a_generated_drive_are_true(tmp_path, monkeypatch):
    write_drive(tmp_path / "drive", tmp_path / "truth", seconds=12, size=(64, 48), every_s=4)
    cameras, world = list(read_tum(tmp_path / "drive/train/poses.txt").values()), PavedWorld()
    under = world.surfaces(np.array([pose[:3, 3] - 0.3 * pose[:3, 2] for pose in cameras]).T)
    stand_in(monkeypatch, tuple(SURFACES), lambda time: list(SURFACES)[under[round(50 * time)]])
    fieldsense.label(tmp_path / "drive", "model", tmp_path / "labelled")
    figures = agreement(tmp_path / "labelled", tmp_path / "truth")
    assert figures["right"] > 0.9
    assert len(figures["right by class"]) > 1
