import io
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from hrt_jax.backbones import images
from hrt_jax.backbones.images import Preprocessing, fault_of, load_pixels

EIGHT = Preprocessing(8, "bilinear")


def test_views_are_the_centre_and_mirrored_random_crops(tmp_path):
    ramp = np.tile(np.arange(20, dtype=np.uint8), (8, 1))
    Image.fromarray(ramp).save(path := tmp_path / "ramp.png")

    def first_row(seed):
        return load_pixels(path, EIGHT, augment_seed=seed)[0, :, 0]

    assert first_row(None).tolist() == list(range(6, 14))
    crops = np.array([first_row(seed) for seed in range(80)], int)
    assert (np.diff(crops) == -1).all()
    assert set(crops[:, -1]) == set(range(13))


@pytest.mark.parametrize(
    ("kind", "mode", "colour", "expected"),
    [
        ("JPEG", "L", 100, (100, 100, 100)),
        ("JPEG", "CMYK", (0, 255, 155, 0), (255, 0, 100)),
        ("PNG", "I;16", 100 * 257, (100, 100, 100)),
        ("PNG", "I;16", 1600, (100, 100, 100)),
        ("TIFF", "I;16", 100, (100, 100, 100)),
        ("PNG", "1", 1, (255, 255, 255)),
        ("PNG", "RGBA", (9, 9, 9, 0), (255, 255, 255)),
        ("PNG", "LA", (0, 155), (100, 100, 100)),
        ("WEBP", "RGBA", (0, 0, 255, 155), (100, 100, 255)),
        ("GIF", "RGBA", (9, 9, 9, 0), (255, 255, 255)),
        ("TIFF", "I;16B", 100 * 257, (100, 100, 100)),
    ],
)
def test_modes_become_the_colour_that_a_viewer_shows(
    tmp_path, kind, mode, colour, expected
):
    Image.new(mode, (12, 10), colour).save(path := tmp_path / "misnamed.jpg", kind)
    assert fault_of(path) is None
    np.testing.assert_allclose(load_pixels(path, EIGHT)[4, 4], expected, atol=3)


@pytest.mark.parametrize(("kind", "side"), [("JPEG", 32), ("JPEG", 1600), ("WEBP", 32)])
def test_exif_rotation_is_undone(tmp_path, kind, side):
    upright = Image.linear_gradient("L").resize((side, side))
    upright.save(tmp_path / "upright.png")
    (exif := Image.Exif())[0x0112] = 6
    upright.rotate(90).save(tmp_path / "turned", kind, exif=exif)
    turned, expected = (
        load_pixels(tmp_path / x, EIGHT) for x in ("turned", "upright.png")
    )
    np.testing.assert_allclose(turned.astype(int), expected, atol=4)


@pytest.mark.parametrize("limit", ["MAX_PIXELS", "MAX_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    Image.new("L", (8, 8)).save(path := tmp_path / "large.png")
    monkeypatch.setattr(images, limit, 10)
    assert "above the limit" in fault_of(path)


def noise(kind, **options):
    pixels = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype="u1")
    Image.fromarray(pixels).save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_needs_its_pixels_and_not_its_end_marker(tmp_path, progressive):
    content = noise("JPEG", progressive=progressive)
    for name, end in {
        "whole": None,
        "unmarked": -2,
        "cut": len(content) // 8 * 7,
    }.items():
        (tmp_path / name).write_bytes(content[:end])
    whole, unmarked = (load_pixels(tmp_path / x, EIGHT) for x in ("whole", "unmarked"))
    np.testing.assert_array_equal(whole, unmarked)
    assert "truncated" in fault_of(tmp_path / "cut")
    with pytest.raises(ValueError, match="truncated"):
        load_pixels(tmp_path / "cut", EIGHT)


def test_megabytes_of_editing_history_change_nothing(tmp_path):
    (texts := PngImagePlugin.PngInfo()).add_itxt(
        "XML:com.adobe.xmp", "<a/>" * 10**6, zip=True
    )
    (tmp_path / "plain").write_bytes(noise("PNG"))
    (tmp_path / "edited").write_bytes(noise("PNG", pnginfo=texts))
    np.testing.assert_array_equal(
        *(load_pixels(tmp_path / x, EIGHT) for x in ("plain", "edited"))
    )


def test_a_tag_of_the_wrong_type_does_not_stop_the_turn(tmp_path):
    # Orientation 6, and a resolution that is text.
    tags = struct.pack("<HHII", 0x112, 3, 1, 6) + struct.pack(
        "<HHI4s", 0x11A, 2, 3, b"72"
    )
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + b"\0" * 4
    (path := tmp_path / "odd.jpg").write_bytes(noise("JPEG", exif=exif))
    assert images.load_upright(path, 8).size == (32, 48)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG", "HEIC"])
def test_a_turned_image_has_its_square_where_it_is_shown(tmp_path, kind):
    path = Path(__file__).parents[1] / "fixtures/turned.heic"
    if kind != "HEIC":
        (exif := Image.Exif())[0x0112] = 6
        image = Image.new("RGB", (64, 32), (200, 30, 30))
        image.paste((30, 30, 200), (32, 0, 64, 32))
        image.save(path := tmp_path / "turned", kind, exif=exif)
    assert images.square_of(path, crop=True) == (0, 0.25, 1, 0.5)
    np.testing.assert_allclose(
        load_pixels(path, EIGHT)[[0, -1], 4], [(200, 30, 30), (30, 30, 200)], atol=12
    )
    assert images.load_thumbnails(path)
    assert "HEIF" not in Image.OPEN
