"""Fits a run's blend: from its task and features to its weights and findings."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.backbones.image_text import ImageText
from hrt_jax.compute.allocator import release_freed_memory
from hrt_jax.data import Task
from hrt_jax.data.splits import with_spare_images
from hrt_jax.features.inputs import Features
from hrt_jax.inference.blend_classes import class_facts
from hrt_jax.models.blend.blend import Blend
from hrt_jax.models.blend.sources import describe, listed_sources
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.semantics.subjects import guess_subject
from hrt_jax.training.blend.fitting import BlendFitter
from hrt_jax.training.hooks import Hook

_SUBJECT_NAMES = 10  # With fewer seen classes, all names are needed to guess it.


def learn_blend(
    config: ConfigDict,
    task: Task,
    features: Features,
    image_text: ImageText | None,
    run: RunFolder,
    on_epoch: Hook | None,
) -> Blend:
    """Writes the blend that the user keeps, and returns the one that is tested.

    They differ if test images were drawn from the user's photos: the kept one has
    learned from those too.
    """
    release_freed_memory()  # That of the image towers, before the text tower comes.
    own, seen = config.model.blend, ~task.is_unseen
    facts = class_facts(
        config.semantics,
        task.class_names,
        [task.attributes.descriptions.get(name, "") for name in task.class_names],
        task.class_vectors,
        task.has_attributes,
        seen=task.class_vectors[seen],
        # A copy, so that its text tower is freed with `facts`.
        image_text=image_text and dataclasses.replace(image_text),
        subject=own.subject,
    )
    if facts.encode and own.subject == "auto":
        names = np.array(task.class_names)[
            seen if seen.sum() >= _SUBJECT_NAMES else ...
        ]
        facts = facts._replace(subject=guess_subject(names.tolist(), facts.encode))
    described, subject = describe(listed_sources(own.sources), facts), facts.subject
    del facts
    release_freed_memory()

    whole = with_spare_images(task)
    joint_width = image_text.width if image_text else 0
    summaries = _summaries(features, whole.train, joint_width)
    fitter = BlendFitter(config, described, features, summaries, joint_width, on_epoch)
    tested, findings = fitter.fit(task, run)
    kept = tested if whole is task else fitter.with_photos_of(tested, whole)
    findings["photos_learned"] = len(whole.train)
    findings["learned_from_drawn_images"] = kept is not tested
    if image_text:
        findings |= {"image_text": image_text.name, "subject": subject}
    run.write_validation(findings)
    if kept is not tested:
        run.write_tested_weights(tested.to_tree())
    run.write_weights(kept.to_tree())
    return tested


def _summaries(features: Features, rows: np.ndarray, joint_width: int) -> np.ndarray:
    """A row for each image, of which only `rows` are filled."""
    first = features[0].summary if len(features) else np.empty(joint_width)
    summaries = np.zeros((len(features), len(first)), first.dtype)
    for row in rows:
        summaries[row] = features[row].summary
    return summaries
