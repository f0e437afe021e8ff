import numpy as np
import pytest
from PIL import Image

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
