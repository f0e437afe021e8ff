import dataclasses
import json

import numpy as np
import pytest
from PIL import Image

from hrt_jax.backbones import Backbone
from hrt_jax.backbones.images import Preprocessing
from hrt_jax.errors import InputError
from hrt_jax.features import extraction
from hrt_jax.features.extraction import extract_features
from hrt_jax.features.store import identify


def rows_of_pixels(weights, images):
    rows = images.reshape(*images.shape[:2], -1) * weights
    return rows, rows.mean(axis=1)


UNSCALED = Preprocessing(4, "bilinear", mean=(0, 0, 0), std=(1 / 255,) * 3)
BACKBONE = Backbone("pixels", rows_of_pixels, 1.0, UNSCALED, {"weights_sha256": "a"})


@pytest.fixture
def paths(tmp_path):
    """Image i is grey level i, so that its features tell which it is."""
    paths = [tmp_path / f"{index}.png" for index in range(11)]
    for index, path in enumerate(paths):
        Image.new("L", (6, 4), index).save(path)
    return paths


@pytest.fixture
def extract(tmp_path, monkeypatch):
    """Returns the grey levels in the features, and how many images were decoded."""
    monkeypatch.setattr(extraction, "SHARD_IMAGES", 4)
    decoded, load_pixels = [], extraction.load_pixels

    def counting(path, *args, **kwargs):
        decoded.append(path)
        return load_pixels(path, *args, **kwargs)

    def extract(paths, backbone=BACKBONE):
        decoded.clear()
        features = extract_features(
            identify(paths), backbone, folder=tmp_path / "f", batch_size=2
        )
        levels = [round(float(regions.mean())) for regions in features.regions]
        assert levels == [round(float(summary[0])) for summary in features.summaries]
        return levels, len(decoded)

    monkeypatch.setattr(extraction, "load_pixels", counting)
    return extract


def test_shards_are_float16_and_the_manifest_describes_them(tmp_path, paths, extract):
    assert extract(paths) == (list(range(11)), 11)
    manifest = json.loads((tmp_path / "f/centre/manifest.json").read_text())
    assert (manifest["backbone"], manifest["recipe"]["size"]) == ("pixels", 4)
    listed = [path for shard in manifest["shards"] for path, _ in shard["images"]]
    assert listed == list(map(str, paths))
    shard = np.load(tmp_path / "f/centre/regions-00002.npy")
    assert (shard.dtype, shard.shape) == (np.float16, (3, 4, 12))


def test_only_new_and_replaced_images_are_extracted(paths, extract):
    extract(paths[:9])
    Image.new("L", (6, 4), 99).save(paths[0])
    paths[1] = paths[1].rename(paths[1].with_name("moved.png"))
    assert extract(paths[::-1]) == ([*range(10, 0, -1), 99], 3)


def test_a_damaged_image_is_named_and_finished_shards_are_kept(paths, extract):
    whole = paths[9].read_bytes()
    paths[9].write_bytes(whole[:40])
    with pytest.raises(InputError, match=r"9\.png is damaged"):
        extract(paths)
    paths[9].write_bytes(whole)
    assert extract(paths) == (list(range(11)), 3)


def test_a_cut_off_shard_is_named(tmp_path, paths, extract):
    extract(paths)
    shard = tmp_path / "f/centre/regions-00001.npy"
    shard.write_bytes(shard.read_bytes()[:-2])
    with pytest.raises(InputError, match=r"regions-00001\.npy is damaged.*Delete"):
        extract(paths)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"identity": {"weights_sha256": "b"}}, "other weights"),
        (
            {"preprocessing": dataclasses.replace(UNSCALED, size=2)},
            "size is 4 there and 2",
        ),
    ],
)
def test_features_of_another_recipe_are_never_served(paths, extract, change, message):
    other = dataclasses.replace(BACKBONE, **change)
    assert extraction.default_folder(other) != extraction.default_folder(BACKBONE)
    extract(paths)
    with pytest.raises(InputError, match=message):
        extract(paths, other)


def test_values_beyond_float16_are_refused(paths, extract):
    with pytest.raises(InputError, match="float16"):
        extract(paths, dataclasses.replace(BACKBONE, weights=1e6))


def test_the_second_view_does_not_depend_on_order(tmp_path, paths):
    rng = np.random.default_rng(0)
    for path in paths:
        Image.fromarray(rng.integers(256, size=(4, 9), dtype=np.uint8)).save(path)
    centre = extract_features(identify(paths), BACKBONE, folder=tmp_path / "a")
    forward = extract_features(
        identify(paths), BACKBONE, folder=tmp_path / "a", augmented=True
    )
    backward = extract_features(
        identify(paths[::-1]), BACKBONE, folder=tmp_path, augmented=True
    )
    np.testing.assert_array_equal(forward.regions, backward.regions[::-1])
    assert not np.allclose(forward.regions, centre.regions)


def test_shards_without_a_manifest_are_not_overwritten(tmp_path, paths, extract):
    extract(paths)
    (tmp_path / "f/centre/manifest.json").unlink()
    with pytest.raises(InputError, match="holds arrays but no manifest"):
        extract(paths)
