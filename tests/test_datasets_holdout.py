import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldsense.datasets.holdout import set_aside
from fieldsense.errors import InputError


def numbered(count):
    return [f"{i:05d}" for i in range(count)]


def test_blocks_are_spread_over_the_set():
    _, val = set_aside(numbered(1000), np.ones((1000, 2), bool))
    assert 70 <= len(val) <= 90
    assert (np.diff(val) > 1).sum() <= 10
    assert np.histogram(val, 4, (0, 1000))[0].min() > 0


def test_short_sequences_leave_whole():
    names = [f"walk{sequence}_{i}" for sequence in range(60) for i in range(4)]
    train, val = set_aside(names, np.ones((240, 1), bool))
    assert val
    assert not {i // 4 for i in train} & {i // 4 for i in val}


def test_rare_classes_stay_in_training_and_others_reach_validation():
    presence = np.zeros((300, 4), bool)
    presence[:, 0] = presence[149:151, 1] = presence[10:40, 2] = presence[200:280:8, 3] = True
    taken = presence[set_aside(numbered(300), presence)[1]].sum(axis=0)
    assert taken[1] == 0
    assert 0 < taken[2] <= 6
    assert 0 < taken[3] <= 2


def test_validation_is_capped():
    assert 180 <= len(set_aside(numbered(8000), np.ones((8000, 1), bool))[1]) <= 200


def test_two_frames():
    assert set_aside(["a", "b"], np.array([[True, False], [True, True]])) == ([1], [0])
    with pytest.raises(InputError, match="add a val split"):
        set_aside(["a", "b"], np.eye(2, dtype=bool))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(7, 200), st.integers(0, 1000))
def test_any_set_is_partitioned_alike_in_any_order(count, seed):
    rng = np.random.default_rng(seed)
    names = np.array([f"{rng.choice(['a', 'b'])}_{stamp}" for stamp in rng.integers(1, 9, count).cumsum()])
    presence = rng.random((count, 6)) < [1, 0.5, 0.2, 0.05, 0.01, 0]
    train, val = set_aside(list(names), presence)
    assert val
    assert sorted(train + val) == list(range(count))
    assert (presence[train].any(axis=0) == presence.any(axis=0)).all()
    shuffle = rng.permutation(count)
    assert sorted(shuffle[set_aside(list(names[shuffle]), presence[shuffle])[1]]) == val
