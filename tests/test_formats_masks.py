import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from tiny import save

from fieldsense.errors import InputError
from fieldsense.formats.masks import read_mask, write_labels
from fieldsense.formats.outputs import MARK

IDS = np.array([[0, 1, 2], [2, 1, 0]], np.uint8)


@pytest.mark.parametrize(
    ("name", "stored", "ids"),
    [
        ("grey.png", IDS, IDS),
        ("deep.png", IDS.astype(np.uint16) * 1000, IDS.astype(int) * 1000),
        ("bit.png", IDS > 0, IDS > 0),
        ("three.png", np.dstack([IDS] * 3), IDS),
        ("alpha.png", np.dstack([IDS, IDS, IDS, IDS + 9]), IDS),
        ("long.npy", IDS.astype(np.int64) - 1, IDS.astype(int) - 1),
        ("float.npy", IDS.astype(float), IDS),
    ],
)
def test_ids_are_read_however_they_are_stored(tmp_path, name, stored, ids):
    np.testing.assert_array_equal(read_mask(save(tmp_path / name, stored)).pixels, ids[..., None])


@pytest.mark.parametrize(("name", "stored", "cause"), [("a.jpg", IDS, "JPEG"), ("a.npy", IDS / 2, "whole")])
def test_blended_masks_are_refused(tmp_path, name, stored, cause):
    with pytest.raises(InputError, match=cause):
        read_mask(save(tmp_path / name, stored))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_written_labels_read_back_as_indices(tmp_path_factory, labels):
    path = tmp_path_factory.getbasetemp() / "labels.png"
    write_labels(path, labels, [(200, 0, 0), (0, 90, 0)])
    mask = read_mask(path)
    np.testing.assert_array_equal(mask.pixels[..., 0], labels)
    assert mask.palette[:2].tolist() == [[200, 0, 0], [0, 90, 0]]
    assert MARK.encode() in path.read_bytes()[:2048]
