"""Images from a prepared tensorflow-datasets folder, without TensorFlow.

They are unpacked once into the cache, as they are encoded, and are then ordinary files.
"""

import bisect
import hashlib
import itertools
import json
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hrt_jax.errors import InputError
from hrt_jax.io.locks import make_once
from hrt_jax.io.progress import progress_bar
from hrt_jax.io.quiet import without_absl_logs
from hrt_jax.io.storage import cache_dir, reading, sha256, write_json

_FIX = (
    "data.tfds takes the name of a prepared data set, or the folder that holds its "
    "dataset_info.json. It needs the features `image` and `label`."
)


class TfdsImage(NamedTuple):
    path: Path
    label: str
    filename: str
    """Its `image/filename`, or empty."""
    split: str


@without_absl_logs()
def unpacked_images(name: str) -> list[TfdsImage]:
    """The labelled images of all splits."""
    builder = _builder(name)
    source = Path(builder.data_dir)
    # By content, so that a data set that is prepared anew is never served stale.
    digests = "".join(sha256(x) for x in sorted(source.iterdir()) if x.is_file())
    folder = cache_dir() / "tfds" / hashlib.sha256(digests.encode()).hexdigest()[:16]
    index = folder / "index.json"

    def unpack() -> None:
        with reading(source, _FIX):
            entries = list(_unpack(builder, folder))
        write_json(index, entries)

    make_once(folder, index, unpack)
    with reading(index, f"Delete {folder}."):
        entries = json.loads(index.read_bytes())
        # A file's name begins with its number among the records of all splits.
        names, splits = zip(*sorted(builder.info.splits.items()), strict=True)
        ends = list(itertools.accumulate(split.num_examples for split in splits))
        return [
            TfdsImage(
                folder / file,
                label,
                filename,
                names[bisect.bisect_left(ends, int(file.partition("-")[0]))],
            )
            for file, label, filename in entries
        ]


def _builder(name: str) -> Any:
    try:
        from tensorflow_datasets.core import read_only_builder
    except ImportError as error:
        raise InputError(
            'data.tfds needs tensorflow-datasets: pip install "hrt_jax[tfds]".'
        ) from error
    try:
        if not Path(name).is_dir():
            return read_only_builder.builder_from_files(name)
        infos = sorted(Path(name).glob("dataset_info.json")) or sorted(
            Path(name).glob("*/dataset_info.json")
        )
        if len(infos) != 1:
            raise ValueError(f"it holds {len(infos)} versions")
        return read_only_builder.builder_from_directory(infos[0].parent)
    except Exception as error:  # Its kinds are not documented.
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"{name} cannot be opened ({cause}). {_FIX}") from error


def _unpack(builder: Any, folder: Path) -> Iterator[tuple[str, str, str]]:
    from tensorflow_datasets.proto import tf_example_pb2

    names = builder.info.features["label"].names
    total = builder.info.splits.total_num_examples
    number = 0
    with progress_bar("Unpacking", _records(builder), total=total, unit="image") as bar:
        for number, record in enumerate(bar, 1):
            fields = dict(tf_example_pb2.Example.FromString(record).features.feature)
            [label] = fields["label"].int64_list.value
            if label < 0:  # An unlabelled test split.
                continue
            filename, label_name = (
                fields[key].bytes_list.value[0].decode() if key in fields else ""
                for key in ("image/filename", "label_name")
            )
            stem = re.sub(r"[^\w.-]", "_", filename.rpartition("/")[2])[-60:]
            file = f"{number:07d}-{stem}".rstrip("-")
            (folder / file).write_bytes(fields["image"].bytes_list.value[0])
            is_numbered = names[label] == str(label)
            class_name = label_name if is_numbered and label_name else names[label]
            yield file, class_name, filename
    if number != total:
        raise ValueError(f"it has {number:,} of its {total:,} examples")


def _records(builder: Any) -> Iterator[bytes]:
    kind = builder.info.file_format
    for name, split in sorted(builder.info.splits.items()):
        if kind is None or kind.value == "tfrecord":
            for path in split.filepaths:
                yield from _tfrecords(Path(path))
        else:
            from tensorflow_datasets.core.decode import DeserializeMethod

            raw = DeserializeMethod.RAW_BYTES
            yield from builder.as_data_source(name, deserialize_method=raw)


def _tfrecords(path: Path) -> Iterator[bytes]:
    """Yields a TFRecord file's records, without TensorFlow."""
    with path.open("rb") as file:
        while header := file.read(12):  # A length and its checksum.
            [length] = struct.unpack("<Q4x", header)
            if length + 4 > path.stat().st_size - file.tell():
                raise ValueError(f"{path.name} ends early")
            yield file.read(length + 4)[:length]
