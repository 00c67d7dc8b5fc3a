import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_cdt

from fieldsense.metrics.segmentation import confusion
from fieldsense.metrics.trimap import WIDTHS, trimap_confusion, trimap_curve


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([2, 5, 255]), st.sampled_from([1, 7, 45]))
def test_bands_agree_with_scipy(seed, classes, cell):
    rng = np.random.default_rng(seed)
    values = np.array([0, 1, classes - 1, 255], np.uint8)
    labels = rng.choice(values, (3, 4)).repeat(cell, 0).repeat(cell, 1)
    labels[0, 0], labels[-1, -1] = 0, 1
    predicted = rng.choice(values, labels.shape)
    to_another = sum(distance_transform_cdt(labels == value, "chessboard") for value in np.unique(labels))
    expected = [confusion(labels[to_another <= w], predicted[to_another <= w], classes) for w in WIDTHS]
    assert np.array_equal(trimap_confusion(labels, predicted, classes), expected)


def test_a_boundary_that_is_two_pixels_off():
    labels, predicted = (np.tile(np.arange(200) >= edge, (9, 1)).astype(np.uint8) for edge in (100, 102))
    curve = trimap_curve(trimap_confusion(labels, predicted, 2))
    off = {width: min(width, 2) for width in WIDTHS}
    assert curve == pytest.approx({w: (w / (w + off[w]) + (w - off[w]) / w) / 2 for w in WIDTHS})


def test_labels_without_a_boundary_have_no_curve():
    labels = np.ones((5, 7), np.uint8)
    assert trimap_curve(trimap_confusion(labels, labels, 2)) == {}
