from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import make_dataset, save

from fieldsense.errors import InputError
from fieldsense.streams import count_frames, open_frames
from fieldsense.streams.stamps import order, unbroken_runs

BOTH = ["rgb", "depth"]
PIXELS = np.zeros((4, 6, 3), np.uint8)


@pytest.fixture
def split(tmp_path):
    return make_dataset(tmp_path / "data", frames={"test": 3}) / "test"


def contents(source, sensors=BOTH):
    found = {frame.name: sorted(frame.load()) for frame in open_frames(source, sensors)}
    assert count_frames(source, sensors) == len(found)
    return found


def make_video(path, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for _ in range(frames):
        writer.write(np.full((48, 64, 3), (20, 100, 200), np.uint8))
    writer.release()
    return path


def test_files_pair_by_name_and_strays_do_no_harm(split):
    (split / "rgb/0000.png").rename(split / "rgb/0000.PNG")
    (split / "rgb/0001.png").unlink()
    (split / "depth/0002.png").unlink()
    save(split / "depth/0002.npy", np.ones((48, 64)))
    for stray in (".DS_Store", "._0000.png", "Thumbs.db", "notes.txt", "0000.json"):
        (split / "rgb" / stray).write_text("stray")
    assert contents(split) == {"0000": ["depth", "rgb"], "0001": ["depth"], "0002": ["depth", "rgb"]}


def test_two_files_of_one_name_are_refused(split):
    save(split / "rgb/0001.jpg", PIXELS)
    with pytest.raises(InputError, match=r"0001\.jpg and 0001\.png"):
        open_frames(split, BOTH)
    assert list(contents(split / "depth/0000.png")) == ["0000"]


def test_the_folder_names_the_sensor(split, monkeypatch):
    assert contents(split / "depth")["0000"] == ["depth"]
    assert contents(split / "depth/0001.png") == {"0001": ["depth", "rgb"]}
    assert contents(save(split / "depth/monday/a.png", PIXELS).parent) == {"a": ["depth"]}
    monkeypatch.chdir(split / "depth")
    assert contents(Path("0001.png")) == {"0001": ["depth", "rgb"]}


def test_plain_images_feed_rgb_or_else_the_first_sensor(tmp_path):
    path = save(tmp_path / "фото/a.jpg", PIXELS)
    assert contents(path, ["depth", "rgb"]) == contents(path.parent, ["depth", "rgb"]) == {"a": ["rgb"]}
    assert contents(path, ["thermal", "nir"]) == {"a": ["thermal"]}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("nowhere", "does not exist"),
        ("../dataset.yaml", "neither an image nor a video"),
        ("..", "whole data set"),
        ("depth", "named for depth"),
    ],
)
def test_wrong_sources_are_refused_at_once(split, source, cause):
    with pytest.raises(InputError, match=cause):
        open_frames(split / source, ["rgb"])


def test_a_damaged_file_spoils_only_its_frame(split):
    (split / "rgb/0000.png").write_bytes(b"")
    first, second, _ = open_frames(split, BOTH)
    with pytest.raises(InputError, match=r"0000\.png"):
        first.load()
    assert second.load()["depth"].dtype == np.uint16


def test_sensors_turn_with_their_photo(tmp_path):
    marked = np.arange(24, dtype=np.uint8).reshape(4, 6)
    save(tmp_path / "rgb/a.png", marked, orientation=8)
    save(tmp_path / "depth/a.png", marked)
    frame = next(open_frames(tmp_path, BOTH)).load()
    assert frame["rgb"].shape == (6, 4, 1)
    np.testing.assert_array_equal(frame["rgb"], frame["depth"])


def test_video_frames_are_counted_and_rgb(tmp_path):
    path = make_video(tmp_path / "a.avi", 3)
    assert list(contents(path)) == ["000000", "000001", "000002"]
    np.testing.assert_allclose(next(open_frames(path, BOTH)).load()["rgb"][9, 9], (200, 100, 20), atol=6)


@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_cut_video_is_reported(tmp_path, kept):
    path = make_video(tmp_path / "a.avi", 100)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"a\.avi is damaged"):
        list(open_frames(path, BOTH))


@pytest.mark.parametrize(
    "names",
    [
        ["f2", "f10", "f100"],
        ["9.75", "10.125", "10.5"],
        ["1700000000000000001", "1700000000000000002"],
        ["run2_7", "run2_30", "run10_1"],
        ["00109D", "00110N", "00111D"],
        ["1", "alpha", "beta"],
    ],
)
def test_frames_are_ordered_by_stamp(names):
    assert all(order(a) < order(b) for a, b in pairwise(names))


def test_runs_end_at_gaps_and_at_new_sequences():
    names = ["a_0", "a_30", "a_60", "a_900", "a_930", "b_960"]
    assert unbroken_runs(names) == [[0, 1, 2], [3, 4], [5]]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab0129._-²", max_size=6), unique=True))
def test_any_names_fall_into_runs(names):
    assert [names[i] for run in unbroken_runs(names) for i in run] == sorted(names, key=order)


def test_sensors_that_share_no_name_are_refused(tmp_path):
    for name in "rgb/1.png", "depth/1_depth.png":
        save(tmp_path / name, np.ones((4, 4), np.uint8))
    with pytest.raises(InputError, match=r"depth/1_depth\.png"):
        open_frames(tmp_path, ["rgb", "depth"])
    with pytest.raises(InputError, match="named for depth"):
        open_frames(tmp_path / "depth", ["thermal"])
