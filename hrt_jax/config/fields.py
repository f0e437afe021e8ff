"""Every config field: those of all runs, and those that the models declare."""

from collections.abc import Collection, Mapping

from hrt_jax.backbones.backbone import BACKBONES
from hrt_jax.models import MODELS
from hrt_jax.models.family import Family
from hrt_jax.settings import Setting, Settings, nonnegative, one_of, positive

# The base values are the HRT authors' recipe. docs/commands.md explains each field.
COMMON: Settings = {
    "seed": nonnegative(0),
    "data.name": Setting("cub"),
    "data.root": Setting(""),
    "data.table": Setting(""),
    "data.images": Setting(""),
    "data.labels": Setting(""),
    "data.classes": one_of("all", "with_images"),
    "data.split": Setting(""),
    "data.tfds": Setting(""),
    "data.features": Setting(""),
    "data.seed": nonnegative(0),
    "data.test_seed": Setting(-1),
    "data.validation_fold": nonnegative(0),
    "semantics.attribute_vectors": Setting("glove"),
    "semantics.class_vectors": Setting(""),
    "semantics.text_dim": positive(32),
    "semantics.power": positive(1.0),
    "semantics.normalize": one_of("none", "centre", "unit", "range"),
    "backbone.name": Setting("timm/resnet101.tv_in1k"),
    "backbone.image_size": positive(224),
    "backbone.last_stride": one_of(1, 2),
    "backbone.crop": Setting(True),
    "backbone.bfloat16": Setting(False),
    "features.dir": Setting(""),
    "features.second_view": Setting(False),
    "features.regions": one_of("grid", "annotated", "detected"),
    "model.name": Setting("hrt", MODELS),
    "loss.classes": one_of("all", "seen"),
    "gamma.seen": Setting(-0.5, traced=True),
    "gamma.unseen": Setting(1.0, traced=True),
    "gamma.validation_classes": nonnegative(0),
    "gamma.prior_classes": nonnegative(0),
    "train.epochs": positive(40),
    "train.batch_size": positive(50),
    "train.images_per_class": nonnegative(0),
    "train.min_epoch_steps": nonnegative(0),
    "train.patience": nonnegative(0),
    "train.calibrate": Setting(True),
    "train.optimizer": one_of("rmsprop", "adam"),
    "train.learning_rate": positive(1e-4, traced=True),
    "train.weight_decay": nonnegative(1e-4, traced=True),
    "train.schedule": one_of("step", "cosine"),
    "train.cut_after_epoch": nonnegative(33),
    "compute.chunk_size": nonnegative(0),
    "compute.runs_per_chunk": nonnegative(0),
    "compute.matmul_precision": one_of(
        "auto", "default", "bfloat16", "tensorfloat32", "float32"
    ),
    "compute.extraction_batch_size": nonnegative(0),
}
PATHS = (
    *("data.root", "data.table", "data.images", "data.labels"),
    *("data.features", "features.dir"),
)
# Each with its built-in names, which win over a file of that name.
PATHS_OR_NAMES: Mapping[str, Collection[str]] = {
    "data.tfds": (),
    "backbone.name": BACKBONES,
    "image_text.name": (),
    "semantics.attribute_vectors": ("glove", "random"),
    "semantics.class_vectors": ("names",),
}


def all_fields() -> dict[str, Setting]:
    fields = dict(COMMON)
    for entry in MODELS.values():
        if isinstance(entry, Family):
            fields |= entry.settings()
    return fields


BUILT_IN = frozenset(all_fields())


def is_local(field: str) -> bool:
    """Whether a field leaves the model as it is, and may change when a run continues.

    Data, weights and vectors are known by their content, so they may move.
    """
    listed = (*PATHS, *PATHS_OR_NAMES, "train.calibrate")
    return field in listed or field.startswith("compute.")
