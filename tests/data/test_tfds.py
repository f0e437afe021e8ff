"""Real, small TFDS data sets, built here without TensorFlow."""

import json
import shutil
import struct

import pytest
import tiny_cub
from tasks import read

from hrt_jax.errors import InputError

tfds = pytest.importorskip("tensorflow_datasets")
records = pytest.importorskip("array_record.python.array_record_data_source")


class TinyBirds(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, images, named, **options):
        self.images, self.named = images, named
        super().__init__(**options)

    def _info(self):
        label = {"names": tiny_cub.CLASSES} if self.named else {"num_classes": 5}
        features = {
            "image": tfds.features.Image(),
            "image/filename": tfds.features.Text(),
            "label": tfds.features.ClassLabel(**label),
            "label_name": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features)
        )

    def _split_generators(self, dl_manager):
        halves = {"train": tiny_cub.NAMES[::2], "test": tiny_cub.NAMES[1::2]}
        return {split: self._generate_examples(x) for split, x in halves.items()}

    def _generate_examples(self, names):
        for name in names:
            folder = name.partition("/")[0]
            yield (
                name,
                {
                    "image": self.images / name,
                    "image/filename": f"CUB_200_2011/images/{name}",
                    "label": tiny_cub.CLASSES.index(folder),
                    "label_name": "" if self.named else folder[4:].lower(),
                },
            )


def prepare(images, data_dir, *, named=False):
    builder = TinyBirds(images, named, data_dir=data_dir, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return data_dir / "tiny_birds"


def to_tfrecord(folder):
    """TFDS writes this format only through TensorFlow. Checksums are left at 0."""
    for path in list(folder.glob("*/*.array_record-*")):
        source = records.ArrayRecordDataSource([str(path)])
        examples = (source[index] for index in range(len(source)))
        content = b"".join(struct.pack(f"<Q4x{len(x)}s4x", len(x), x) for x in examples)
        path.with_name(path.name.replace("array_record", "tfrecord")).write_bytes(
            content
        )
        path.unlink()
    [path] = folder.glob("*/dataset_info.json")
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"fileFormat": "tfrecord"})
    )


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


@pytest.fixture
def root(tmp_path):
    return tiny_cub.write(tmp_path / "cub")


def contents(task):
    return (
        [path.read_bytes() for path in task.images],
        task.labels.tolist(),
        task.train.tolist(),
    )


@pytest.mark.parametrize("tfrecord", [False, True])
def test_cubs_images_come_from_tfds_in_the_splits_order(
    root, tmp_path, monkeypatch, tfrecord
):
    expected = contents(read("cub", root))
    folder = prepare(root / "CUB_200_2011/images", tmp_path / "tfds")
    if tfrecord:
        to_tfrecord(folder)
    shutil.rmtree(root / "CUB_200_2011")
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    for name in (folder, folder / "1.0.0", "tiny_birds"):
        assert contents(read("cub", root, data__tfds=str(name))) == expected
    (root / "attributes.txt").unlink()
    assert (
        read("cub", root, data__tfds=str(folder)).attributes.names[0] == "attribute 1"
    )

    shard = next(folder.glob("*/*-train.*"))
    shard.write_bytes(shard.read_bytes()[:900])
    with pytest.raises(InputError, match="damaged"):
        read("cub", root, data__tfds=str(folder))


@pytest.mark.parametrize("named", [False, True])
def test_any_labelled_data_set_serves_a_class_table(root, tmp_path, named):
    images = root / "CUB_200_2011/images"
    folder = prepare(images, tmp_path / "tfds", named=named)
    names = tiny_cub.SPLIT_ORDER
    rows = "".join(f"{name[4:]},{size}\n" for size, name in enumerate(names))
    (root / "classes.csv").write_text(f"class,size\n{rows}Owl,9")
    task = read("custom", root, data__tfds=str(folder))
    assert task.is_unseen.tolist() == [False] * 5 + [True]
    found = {
        path.read_bytes(): names[x]
        for path, x in zip(task.images, task.labels, strict=True)
    }
    assert found == {path.read_bytes(): path.parent.name for path in images.glob("*/*")}
    tested = {task.images[x].read_bytes() for x in task.test}
    assert tested >= {(images / name).read_bytes() for name in tiny_cub.NAMES[1::2]}
