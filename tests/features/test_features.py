import dataclasses
import json

import numpy as np
import pytest
from PIL import Image

from hrt_jax.backbones import Backbone
from hrt_jax.backbones.images import Preprocessing
from hrt_jax.errors import InputError
from hrt_jax.features import extraction, store
from hrt_jax.features.extraction import extract_features
from hrt_jax.features.image_files import identify
from hrt_jax.features.inputs import Row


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
    monkeypatch.setattr(store, "SHARD_IMAGES", 4)
    decoded, load_pixels = [], extraction.load_pixels

    def counting(path, *args, **kwargs):
        decoded.append(path)
        return load_pixels(path, *args, **kwargs)

    def extract(paths, backbone=BACKBONE):
        decoded.clear()
        features = extract_features(
            identify(paths), backbone, folder=tmp_path / "f", batch_size=2
        )
        levels = [round(float(row.regions.mean())) for row in features]
        assert levels == [round(float(row.summary[0])) for row in features]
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


def test_an_interruption_keeps_finished_shards(tmp_path, paths, extract, monkeypatch):
    load_pixels = extraction.load_pixels

    def interrupt_the_last(path, *args, **kwargs):
        if path == paths[-1]:
            raise KeyboardInterrupt
        return load_pixels(path, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(extraction, "load_pixels", interrupt_the_last)
        with pytest.raises(KeyboardInterrupt):
            extract(paths)
    assert extract(paths) == (list(range(11)), 3)
    assert [x.name for x in (tmp_path / "f/centre").glob("*.json")] == ["manifest.json"]
    assert extract(paths) == (list(range(11)), 0)


def test_an_image_replaced_during_extraction_is_not_stored(tmp_path, paths):
    images = identify(paths)
    Image.new("L", (6, 4), 99).save(paths[0])
    with pytest.raises(InputError, match=r"0\.png has just changed"):
        extract_features(images, BACKBONE, folder=tmp_path / "f")


def test_unreadable_images_are_all_named_before_any_work(tmp_path, paths, extract):
    noise = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    Image.fromarray(noise).save(paths[10], "JPEG")
    paths[10].write_bytes(paths[10].read_bytes()[:-500])
    paths[1].write_bytes(b"")
    paths[2].write_bytes(b"")
    paths[3].write_text("<html>Not found</html>")
    paths[4].unlink()
    Image.new("L", (1, 101)).save(paths[5])
    Image.new("F", (4, 4)).save(paths[6], "TIFF")
    with pytest.raises(InputError, match="7 of the images") as caught:
        extract(paths)
    causes = dict(line.split(": ", 1) for line in str(caught.value).splitlines()[1:])
    expected = {1: "empty", 2: "empty", 3: "known image format", 4: "No such file"}
    expected |= {5: "100 times", 6: "no fixed range", 10: "truncated"}
    for index, cause in expected.items():
        assert cause in causes[f"  {paths[index]}"]
    assert not list(tmp_path.glob("f/*/*.npy"))


def test_rows_stored_by_plain_decoding_do_not_serve_a_transparent_image(tmp_path):
    Image.new("LA", (6, 4), (7, 0)).save(path := tmp_path / "clear.png")
    [image] = identify([path])
    recipe = BACKBONE.recipe | {"view": "centre"}
    (folder := tmp_path / "centre").mkdir()
    row = Row(np.full((4, 12), 7, np.float16), np.full(12, 7, np.float16))
    store.FeatureStore(folder, "pixels", recipe).add(
        [image._replace(key=image.sha256)], [row]
    )
    assert (
        extract_features([image], BACKBONE, folder=tmp_path)[0].regions == 255
    ).all()


def test_a_newer_format_is_refused(tmp_path, paths, extract):
    extract(paths)
    (tmp_path / "f/centre/manifest.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        extract(paths)


def test_the_shares_of_an_interrupted_job_are_taken_in(tmp_path, paths, extract):
    extract(paths[:9])
    share = (tmp_path / "f/centre").rename(tmp_path / "share")
    (tmp_path / "f/centre").mkdir()
    share = share.rename(tmp_path / "f/centre/share-1")
    (share / "regions-00000.npy").unlink()  # As if moved, just before a kill.
    assert extract(paths) == (list(range(11)), 6)
    assert not share.exists()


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
    assert store.default_folder(other.recipe) != store.default_folder(BACKBONE.recipe)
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
    forward, backward, centre = (
        [x.regions for x in view] for view in (forward, backward, centre)
    )
    np.testing.assert_array_equal(forward, backward[::-1])
    assert not np.allclose(forward, centre)


def test_shards_without_a_manifest_are_not_overwritten(tmp_path, paths, extract):
    extract(paths)
    (tmp_path / "f/centre/manifest.json").unlink()
    with pytest.raises(InputError, match="holds files but no manifest"):
        extract(paths)
