"""Fits a blend to a task. Only the seen classes and their training images decide."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.compute import processes
from hrt_jax.data import Task
from hrt_jax.errors import InputError, listing
from hrt_jax.features.inputs import Features
from hrt_jax.io.progress import note
from hrt_jax.models.blend.blend import Blend
from hrt_jax.models.blend.channels import BIAS, Evidence
from hrt_jax.models.blend.sources import (
    ATTENTION,
    PHOTOS,
    SOURCES,
    Described,
    listed_sources,
)
from hrt_jax.models.blend.views import Photos, fit_views, views_of
from hrt_jax.models.layers import unit
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.semantics.wordings import are_codes
from hrt_jax.training.blend.attention import Attention
from hrt_jax.training.blend.findings import findings_of
from hrt_jax.training.blend.mixing import Prior, fit_weights, gamma_for
from hrt_jax.training.blend.trials import Key, Trial, trial_tasks
from hrt_jax.training.hooks import Hook

ATTENTION_CLASSES = 8  # With fewer seen classes, a trial cannot tell its worth.
ATTENTION_GAIN = 0.02  # The share of the cross-entropy that it must remove.
# SigLIP's cosine to a true caption is above this, and to a code below it.
_TRUE_COSINE = 0.085
_CHANCE_CONTRAST = 0.02  # Over the root of the number of classes.


class Fitted(NamedTuple):
    blend: Blend
    findings: dict[str, Any]
    """By the keys of results.json."""


@dataclasses.dataclass(frozen=True, eq=False)
class BlendFitter:
    config: ConfigDict
    described: Described
    features: Features
    """Of all the task's images."""
    summaries: np.ndarray
    """The same, of which only the training images' rows are read."""
    joint_width: int
    """How many of a summary's last entries are the image-text model's."""
    on_epoch: Hook | None = None

    def fit(self, task: Task, run: RunFolder) -> Fitted:
        learns = self.config.model.blend.learn
        params, photos = self._views(task)
        evidence = self._evidence(task, photos)
        prior, keys = self._prior(evidence, task)
        trials = self._trials(task, evidence)
        if learns and self._attend(task, trials, prior, keys, run, params):
            keys, prior = _with_attention(keys, prior)
        weights = prior.weights
        if learns:
            weights = fit_weights([trial.score(keys) for trial in trials], prior)[0]
        blend = Blend(params, evidence, dict(zip(keys, weights.tolist(), strict=True)))
        findings = {
            "gamma": gamma_for(task.is_unseen) * learns,
            "epochs": self.config.train.epochs * (ATTENTION in params),
            "seen_classes": prior.num_classes,
            "unseen_classes": int(task.is_unseen.sum()),
            "sources": blend.sources,
            "unhelpful_sources": [
                x
                for x in self.described
                if x not in blend.sources or x in evidence.doubted
            ],
        }
        if trials:
            findings |= findings_of(
                trials,
                keys,
                weights.astype(np.float32),
                prior,
                num_unseen=int(task.is_unseen.sum()),
                learns=learns,
            )
        return Fitted(blend, findings)

    def with_photos_of(self, blend: Blend, task: Task) -> Blend:
        """The same weights, with the whitening and means of `task`'s photos."""
        params, photos = self._views(task)
        evidence = dataclasses.replace(blend.evidence, photos=photos)
        return Blend(blend.params | params, evidence, blend.weights)

    def _views(self, task: Task) -> tuple[dict[str, Any], Photos]:
        whitening, photos = fit_views(
            self.summaries[task.train],
            task.labels[task.train],
            num_classes=len(task.class_names),
            joint_width=self.joint_width,
        )
        return {"whitening": whitening}, photos

    def _evidence(self, task: Task, photos: Photos) -> Evidence:
        texts = [name for name in self.described if SOURCES[name].is_text]
        doubted = []
        for name in texts if self.config.model.blend.learn else ():
            fits = _fits_photos(self.described[name], photos)
            if fits is None:  # Without photos, only the look of the names can tell.
                fits = name != "names" or texts == [name]
                fits = fits or not are_codes(task.class_names)
            doubted += [name] * (not fits)
        # Then nothing is lost by trying them, and the trials still set their weight.
        if len(doubted) == len(self.described) and task.is_unseen.any():
            matched = texts
        else:
            matched = [name for name in texts if name not in doubted]
        is_known = (photos.counts > 0) | np.any(
            [x.any(axis=(1, 2)) for x in self.described.values()], axis=0
        )
        if unknown := [task.class_names[x] for x in np.flatnonzero(~is_known)]:
            raise InputError(
                f"No source in model.blend.sources knows anything of these classes: "
                f"{listing(unknown)}. Describe them, or list more sources."
            )
        return Evidence(self.described, photos, tuple(matched), tuple(doubted))

    def _prior(self, evidence: Evidence, task: Task) -> tuple[Prior, list[Key]]:
        """Of the channels that the config allows, apart from the attention."""
        own = self.config.model.blend
        allowed = set(listed_sources(own.sources)) - {ATTENTION}
        first = evidence.own_classes.take(np.zeros(1, int))
        priors = {
            (channel.source, channel.name): channel.prior
            for channel in evidence.channels(first)
            if channel.source in allowed
            # Without the photos' own channel, the classes that have them would lose.
            and (
                (PHOTOS in allowed and own.learn) or channel.name.startswith("wording")
            )
        }
        if not priors:
            raise InputError(
                f"With model.blend.sources={own.sources}, nothing can score an image. "
                "List names, or list photos and leave model.blend.learn on."
            )
        is_signed = np.array([name == BIAS for _, name in priors])
        weights, count = np.array(list(priors.values())), int(np.sum(~task.is_unseen))
        return Prior(weights, is_signed, count), list(priors)

    def _trials(self, task: Task, evidence: Evidence) -> list[Trial]:
        if np.sum(~task.is_unseen) < 2:
            return []
        note("Trials: seen classes take turns to play the unseen")
        trials = []
        for own in trial_tasks(task, seed=self.config.data.seed):
            params, photos = self._views(own)
            summaries = self.summaries[own.test].astype(np.float32)
            views = views_of(params["whitening"], summaries)
            trials.append(
                Trial(own, dataclasses.replace(evidence, photos=photos), views)
            )
        return trials

    def _attend(
        self,
        task: Task,
        trials: Sequence[Trial],
        prior: Prior,
        keys: list[Key],
        run: RunFolder,
        params: dict[str, Any],
    ) -> bool:
        """Trains the attention for the trials and `params`, if the first gains."""
        if (
            not {ATTENTION, PHOTOS}
            <= set(listed_sources(self.config.model.blend.sources))
            or "attributes" not in self.described
            or prior.num_classes < ATTENTION_CLASSES
            or len(self.features[0].regions) == 1
        ):
            return False
        attributes = self.described["attributes"][:, 0]
        attention = Attention.of(self.config, attributes, self.features, self.on_epoch)
        first, *others = trials
        first.attributes = attention.scores(first.task, run.trial(1))
        more_keys, more_prior = _with_attention(keys, prior)
        without = fit_weights([first.score(keys)], prior)[1]
        gain = 1 - fit_weights([first.score(more_keys)], more_prior)[1] / without
        if processes.from_first(lambda: gain) < ATTENTION_GAIN:
            note(
                f"Attention for each attribute adds too little, and is left out {gain}"
            )
            return False
        note(f"gain {gain}")
        for number, trial in enumerate(others, 2):
            trial.attributes = attention.scores(trial.task, run.trial(number))
        params[ATTENTION] = attention.train(task, run)
        return True


def _with_attention(keys: list[Key], prior: Prior) -> tuple[list[Key], Prior]:
    weights, is_signed = np.append(prior.weights, 0), np.append(prior.is_signed, False)
    return [*keys, (ATTENTION, "cosine")], Prior(weights, is_signed, prior.num_classes)


def _fits_photos(texts: np.ndarray, photos: Photos) -> bool | None:
    """Whether texts fit their own classes' photos. None if too few have both."""
    classes = (photos.counts > 0) & texts.any(axis=(1, 2))
    if (count := classes.sum()) < 2:
        return None
    vectors, means = unit(texts[classes, 0]), photos.joint[classes]
    own = (vectors * means).sum(axis=1).mean()
    contrast = (own - vectors.mean(axis=0) @ means.mean(axis=0)) * count / (count - 1)
    return bool(own > _TRUE_COSINE or contrast > _CHANCE_CONTRAST / count**0.5)
