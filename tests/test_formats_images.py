import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from tiny import real_data, save

from fieldsense.errors import InputError
from fieldsense.formats.images import decode, read_image, write_image
from fieldsense.formats.orientation import turn_together
from fieldsense.formats.outputs import MARK

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (24, 32, 3), np.uint16)
SUFFIXES = [".png", ".jpg", ".tif", ".bmp", ".webp", ".ppm", ".npy"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_red_comes_first(tmp_path, suffix):
    pixels = read_image(save(tmp_path / f"a{suffix}", np.full((16, 24, 3), (200, 100, 20), np.uint8)))
    assert (pixels.shape, pixels.dtype, pixels.flags.writeable) == ((16, 24, 3), np.uint8, True)
    np.testing.assert_allclose(pixels[8, 8], (200, 100, 20), atol=3)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pnm"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_are_kept(tmp_path, name, channels):
    cv2.imwrite(str(tmp_path / name), DEEP[..., :channels][..., ::-1])
    np.testing.assert_array_equal(read_image(tmp_path / name), DEEP[..., :channels], strict=True)


@pytest.mark.parametrize("name", ["a.tif", "a.pfm"])
@pytest.mark.parametrize("channels", [1, 3])
def test_floats_are_kept(tmp_path, name, channels):
    values = DEEP[..., :channels].astype(np.float32) / 7
    cv2.imwrite(
        str(tmp_path / name), values[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (name == "a.tif")
    )
    np.testing.assert_array_equal(read_image(tmp_path / name), values, strict=True)


def test_headers_do_not_rescale_values(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 1 4095\n" + struct.pack(">2H", 7, 4000))
    (tmp_path / "a.pfm").write_bytes(b"Pf\n1 2\n0.25\n" + struct.pack(">2f", 7, 4000))
    assert read_image(tmp_path / "a.pgm").ravel().tolist() == [7, 4000]
    assert read_image(tmp_path / "a.pfm").ravel().tolist() == [4000, 7]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".npy"])
@pytest.mark.parametrize("channels", [1, 3])
def test_alpha_is_dropped_and_not_blended(tmp_path, suffix, channels):
    with_alpha = np.dstack([RGB[..., :channels], RGB[..., 0]])
    np.testing.assert_array_equal(read_image(save(tmp_path / f"a{suffix}", with_alpha)), RGB[..., :channels])


def test_palette_and_cmyk_photos_become_rgb(tmp_path):
    photo = Image.fromarray(RGB).quantize(16)
    photo.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), photo.convert("RGB"))
    Image.new("RGB", (8, 8), (200, 100, 20)).convert("CMYK").save(tmp_path / "a.jpg")
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg")[4, 4], (200, 100, 20), atol=4)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "deep.tif"])
def test_images_are_turned_as_a_viewer_turns_them(tmp_path, name, orientation):
    path = save(tmp_path / name, DEEP[..., 0] if name == "deep.tif" else RGB, orientation)
    expected = np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))))
    assert decode(path).orientation == orientation
    np.testing.assert_allclose(read_image(path), expected, atol=2)


@pytest.mark.parametrize("drawn_upright", [False, True])
def test_after_a_quarter_turn_the_shape_says_how_a_mask_lies(tmp_path, drawn_upright):
    mask = np.rot90(RGB[..., 0], -1) if drawn_upright else RGB[..., 0]
    files = {
        "photo": decode(save(tmp_path / "a.png", RGB, 6)),
        "mask": decode(save(tmp_path / "b.png", mask)),
    }
    turned = turn_together(files)
    np.testing.assert_array_equal(turned["mask"], turned["photo"][..., :1])


@pytest.mark.parametrize(("orientation", "width"), [(3, 32), (2, 32), (6, 24)])
def test_a_turn_that_keeps_the_shape_is_refused(tmp_path, orientation, width):
    photo = decode(save(tmp_path / "a.png", RGB[:, :width], orientation))
    with pytest.raises(InputError, match=r"a\.png has an EXIF rotation and .*b\.png has none"):
        turn_together({"photo": photo, "mask": decode(save(tmp_path / "b.png", RGB[:, :width]))})


@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
def test_truncated_files_are_named(tmp_path, suffix, kept):
    path = save(tmp_path / f"cut{suffix}", RGB)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"cut\{suffix} is damaged"):
        read_image(path)


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(SUFFIXES), st.integers(0, 200), st.integers(0, 255))
def test_a_damaged_header_gives_pixels_or_an_input_error(tmp_path_factory, suffix, position, byte):
    path = save(tmp_path_factory.getbasetemp() / f"damaged{suffix}", RGB)
    data = bytearray(path.read_bytes())
    data[position] = byte
    path.write_bytes(data)
    try:
        outcome = read_image(path).shape[2]
    except InputError as error:
        outcome = str(error).split()[0]
    assert outcome in (1, 3, str(path))


@pytest.mark.parametrize("side", [9000, 50000])
def test_huge_images_are_refused_from_their_header(tmp_path, side):
    data = bytearray(save(tmp_path / "a.png", RGB).read_bytes())
    data[16:24] = struct.pack(">2I", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="64 million pixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("array", [np.array([[{}]]), np.zeros((3, 24, 32)), np.zeros(5)])
def test_arrays_that_are_not_images_are_refused(tmp_path, array):
    with pytest.raises(InputError, match=r"a\.npy"):
        read_image(save(tmp_path / "a.npy", array))


def test_a_missing_file_says_so(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.png", "a.JPG"])
def test_results_carry_the_mark(tmp_path, name):
    write_image(tmp_path / name, np.full((8, 8, 3), (200, 100, 20), np.uint8))
    assert MARK.encode() in (tmp_path / name).read_bytes()[:2048]
    np.testing.assert_allclose(read_image(tmp_path / name)[4, 4], (200, 100, 20), atol=3)


def test_real_deep_images():
    flow = read_image(real_data("samples/kitti-flow/flow_gt.png"))
    assert flow.dtype == np.uint16
    assert np.unique(flow[..., 2]).tolist() == [0, 1]
    assert read_image(real_data("samples/micasense/nir.tif")).max() > 255
