"""Features that come from elsewhere: HDF5, res101.mat, ZSL_GAN's files and arrays."""

import os
import pickle

import h5py
import numpy as np
import pytest
import scipy.io
import tiny_cub
from tasks import fails, read, run

from hrt_jax import api, evaluate
from hrt_jax.config import base_config
from hrt_jax.data import task_from_arrays
from hrt_jax.errors import InputError
from hrt_jax.features import feature_maps, store
from hrt_jax.features.supply import supply_for, views_of

LABELS = np.arange(12) % 4
PARTS = np.where(
    LABELS == 1, "test_unseen", np.where(np.arange(12) < 4, "test_seen", "trainval")
)
VECTORS = np.array([[1.0, 0, -1], [0, 1, 1], [1, 1, 0], [0, 2, 0]])
MAPS = np.random.default_rng(0).random((12, 5, 2, 2), np.float32)


def write_hdf5(path, maps=MAPS, first=0, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("feature_map", data=maps, **options)
        file.update(labels=LABELS + first, original_att=VECTORS, w2v_att=np.eye(3))
        file.update(
            {f"{x}_loc": np.flatnonzero(x == PARTS) + first for x in set(PARTS)}
        )
    return path


def load(path, *, second_view=False, **fields):
    task = read("cub", "", data__features=str(path), **fields)
    config = base_config()
    config.features.second_view = second_view
    views = views_of(
        supply_for(config, task), task.train, second_view=config.features.second_view
    )
    return task, *(
        np.array([row.regions for row in x]) for x in (views.centre, views.training[-1])
    )


def patches(maps):
    return maps.transpose(0, 2, 3, 1).reshape(len(maps), 4, 5).astype(np.float16)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "gzip", "chunks": (5, 2, 1, 2)}]
)
def test_hdf5_is_turned_channels_last_block_by_block(tmp_path, monkeypatch, options):
    monkeypatch.setattr(feature_maps, "_BLOCK_BYTES", 5 * 40)
    monkeypatch.setattr(feature_maps, "_CHANNELS_AT_ONCE", 2)
    task, regions, _ = load(path := write_hdf5(tmp_path / "maps.hdf5", **options))
    np.testing.assert_array_equal(regions, patches(MAPS))
    assert task.is_unseen.tolist() == [False, True, False, False]
    assert task.train.tolist() == [4, 6, 7, 8, 10, 11]
    assert task.class_vectors[0].tolist() == [1, 0, 0]
    _, held_out, _ = load(path, data__validation_fold=1)
    np.testing.assert_array_equal(held_out, regions[task.train])
    np.testing.assert_array_equal(load(write_hdf5(path, 2 * MAPS))[1], 2 * regions)


def test_an_interrupted_import_continues(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SHARD_IMAGES", 5)
    add_shard = store.FeatureStore._add_shard

    def add_and_stop(*arguments):
        add_shard(*arguments)
        raise KeyboardInterrupt

    path = write_hdf5(tmp_path / "maps.hdf5", 3 * MAPS)
    with monkeypatch.context() as patch:
        patch.setattr(store.FeatureStore, "_add_shard", add_and_stop)
        with pytest.raises(KeyboardInterrupt):
            load(path)
    np.testing.assert_array_equal(load(path)[1], patches(3 * MAPS))


def test_the_hrt_authors_two_files_are_two_views(tmp_path):
    first = write_hdf5(tmp_path / "1feature_map_CUB.hdf5")
    with pytest.raises(InputError, match="one view"):
        load(first, second_view=True)
    write_hdf5(tmp_path / "2feature_map_CUB.hdf5", MAPS + 1)
    task, _, second = load(first, second_view=True)
    np.testing.assert_array_equal(second, patches(MAPS + 1)[task.train])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"first": 1}, "does not split each image once"),
        ({"maps": MAPS[:-1]}, "11 images are listed"),
        ({"maps": MAPS.transpose(0, 2, 3, 1)}, "must be .image, channel, side, side"),
        ({"maps": 1e6 * MAPS}, "image 0 .*float16"),
    ],
)
def test_faults_in_hdf5_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load(write_hdf5(tmp_path / "maps.hdf5", **changes))


def test_an_hdf5_file_trains_with_nothing_else(tmp_path):
    flags = [f"--config.data.features={write_hdf5(tmp_path / 'maps.hdf5')}"]
    flags += [
        f"--config.data.root={tmp_path / 'data'}",
        "--config.model.patch_routing=mean",
    ]
    assert run(tmp_path / "run", "--config=cub", *flags)["zsl_top1"] == 100
    with np.load(tmp_path / "run/semantics.npz") as semantics:
        assert (semantics["attribute_vectors"] == np.eye(3)).all()
    write_hdf5(tmp_path / "maps.hdf5", MAPS[::-1])
    with fails("have changed: features"):
        evaluate.main([f"--workdir={tmp_path / 'run'}"])


def test_res101(tmp_path):
    tiny_cub.write_split(folder := tmp_path / "APY", list("abcd"), VECTORS.T, PARTS)
    pooled = MAPS[:, :, 0, 0]
    content = {
        "features": pooled.T.astype(float),
        "labels": LABELS[:, None].astype(np.uint8) + 1,
    }
    scipy.io.savemat(folder / "res101.mat", content)
    for path in (folder, folder / "res101.mat"):
        task, regions, _ = load(path)
        np.testing.assert_array_equal(regions, pooled[:, None])
        assert (task.labels == LABELS).all()
        assert task.class_names == tuple("abcd")

    split = scipy.io.loadmat(path := folder / "att_splits.mat")
    places = {key: value for key, value in split.items() if key.endswith("_loc")}
    scipy.io.savemat(path, places | {"att": VECTORS.T / 2})
    task, *_ = load(folder)
    np.testing.assert_allclose(task.class_vectors, VECTORS / 2)
    assert task.class_names[0] == "class 1"


@pytest.fixture
def zsl_gan(tmp_path):
    """Each part's features are 10 times the class number, plus the part's number."""
    scipy.io.savemat(
        tmp_path / "CUB_Porter_3D_TFIDF_new.mat", {"PredicateMatrix": VECTORS}
    )
    for level, mark, numbers in [
        ("easy", "", {"train": [1, 3, 4], "test": [2]}),
        ("hard", "_hard", {"train": [1, 2], "test": [3, 4]}),
    ]:
        content = {f"{x}_cid": np.array(y, np.uint8) for x, y in numbers.items()}
        scipy.io.savemat(tmp_path / f"train_test_split_{level}.mat", content)
        for part, own in numbers.items():
            labels = np.arange(len(own))[::-1].repeat(2)
            rows = 10.0 * np.array(own)[labels, None] + np.arange(7).repeat(512)
            scipy.io.savemat(
                tmp_path / f"pfc_feat_{part}{mark}.mat", {"pfc_feat": rows}
            )
            content = pickle.dumps(
                list(labels) if part == "test" else labels, protocol=0
            )
            path = tmp_path / f"labels_{part}{mark}.pkl"
            path.write_bytes(content.replace(b"numpy._core", b"numpy.core"))
    return tmp_path


@pytest.mark.parametrize(("split", "unseen"), [("", [1]), ("sce", [2, 3])])
def test_zsl_gans_parts_and_text(zsl_gan, split, unseen):
    task, regions, _ = load(zsl_gan, data__split=split)
    assert regions.shape == (8, 7, 512)
    assert (regions[..., -1] == 10 * (task.labels[:, None] + 1) + np.arange(7)).all()
    assert np.flatnonzero(task.is_unseen).tolist() == unseen
    assert task.class_vectors.shape == (4, 3 - len(unseen))


@pytest.mark.parametrize("variant", ["", "printed"])
def test_s2ga_trains_on_zsl_gans_parts(zsl_gan, tmp_path_factory, variant):
    workdir = tmp_path_factory.mktemp("run")
    flags = [f"--config.data.features={zsl_gan}", "--config.train.epochs=2"]
    flags += ["--config.gamma.validation_classes=0", "--config.train.patience=0"]
    run(workdir, f"--config=cub_s2ga:{variant}", *flags)
    first, last = api.TrainedRun(workdir).folder.log()
    assert last["loss"] < first["loss"]
    with pytest.raises(InputError, match="no backbone"):
        api.predict(api.TrainedRun(workdir), "photo.jpg")


def test_a_pickle_runs_no_code(zsl_gan):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(zsl_gan / "made"),)

    (zsl_gan / "labels_test.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(InputError, match=r"labels_test\.pkl.*would run"):
        load(zsl_gan)
    assert not (zsl_gan / "made").exists()


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_holds_numbers_alone(zsl_gan, protocol):
    path = zsl_gan / "labels_test.pkl"
    path.write_bytes(pickle.dumps(np.zeros(2, int), protocol))
    assert load(zsl_gan)[0].labels[-2:].tolist() == [1, 1]
    path.write_bytes(pickle.dumps(np.zeros(2, object), protocol))
    with pytest.raises(InputError, match="not numbers"):
        load(zsl_gan)


def test_arrays_train_from_python(tmp_path, config_of):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(30, 4))
    labels = np.arange(30).repeat(10)
    features = (
        vectors[labels] @ rng.normal(size=(4, 16))
        + 2
        + 0.1 * rng.normal(size=(300, 16))
    )
    task = task_from_arrays(features, labels, vectors, unseen=range(25, 30))
    config = config_of("custom", "hrt_plus")
    config.gamma.validation_classes = 0
    results = api.train(config, tmp_path, task)
    assert results["zsl_top1"] > 80
    assert api.evaluate(tmp_path, task=task) == results
    with fails("pass its task"):
        evaluate.main([f"--workdir={tmp_path}"])
    features[7, 0] = np.nan
    with pytest.raises(InputError, match="image 7 "):
        api.train(config, tmp_path, task)


def test_arrays_take_a_given_test_set():
    task = task_from_arrays(MAPS[..., 0], LABELS, np.eye(5), unseen=[1], test=[0, 2, 3])
    assert task.train.tolist() == [4, 6, 7, 8, 10, 11]
    assert task.is_unseen.tolist() == [False, True, False, False, True]
    masks = {"unseen": [0, 1, 0, 0, 0], "test": (PARTS == "test_seen").astype(int)}
    same = task_from_arrays(MAPS[..., 0], LABELS, np.eye(5), **masks)
    assert same.train.tolist() == task.train.tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": MAPS}, "Put channels last"),
        ({"labels": LABELS[1:]}, r"labels have shape \(11,\), not \(12,\)"),
        ({"labels": LABELS + 1}, "labels must be whole numbers from 0 to 3"),
        ({"unseen": [0, 1, 2]}, "two seen classes"),
        ({"test": [True, False]}, "mask of length 12"),
        ({"attribute_names": ["a"]}, "each column of class_vectors"),
    ],
)
def test_faults_in_arrays_are_named(changes, message):
    arrays = {"features": MAPS[..., 0], "labels": LABELS, "class_vectors": VECTORS}
    with pytest.raises(InputError, match=message):
        task_from_arrays(**arrays | changes)
