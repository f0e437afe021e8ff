"""Fits a blend to a task. Only the seen classes and their training images decide."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.compute import processes
from hrt_jax.data import Task
from hrt_jax.errors import InputError
from hrt_jax.features.inputs import Features
from hrt_jax.io.progress import note
from hrt_jax.models import Params
from hrt_jax.models.blend.blend import Blend, Weights
from hrt_jax.models.blend.channels import BIAS, FEW, WORDING, Evidence
from hrt_jax.models.blend.sources import ATTENTION, PHOTOS, Described, listed_sources
from hrt_jax.models.blend.views import Photos, fit_views, views_of
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.training.blend.attention import Attention
from hrt_jax.training.blend.findings import findings_of
from hrt_jax.training.blend.mixing import (
    Prior,
    few_photos_weights,
    fit_weights,
    gamma_for,
)
from hrt_jax.training.blend.trials import Trial, trial_tasks
from hrt_jax.training.blend.trust import trusted_evidence
from hrt_jax.training.hooks import Hook

ATTENTION_CLASSES = 12  # With fewer seen classes, a trial cannot tell its worth.
ATTENTION_GAIN = 0.02  # The share of the cross-entropy that it must remove.
STRANGE_COSINE, TEXT_SLOPE = 0.08, 60.0  # SigLIP's, at even odds; and their log's rise.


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
        learns, names = self.config.model.blend.learn, task.class_names
        params, photos = self._views(task)
        evidence = trusted_evidence(self.described, photos, names, tests=learns)
        prior, trials = self._prior(evidence), self._trials(task, evidence)
        if attention := self._attention(task, trials, prior, run):
            params[ATTENTION] = attention
        else:
            prior = _without_attention(prior)
        weights = prior.weights
        if learns:
            weights = fit_weights([x.score(prior.keys) for x in trials], prior)[0]
        by_key = dict(zip(prior.keys, weights.tolist(), strict=True))
        if (PHOTOS, BIAS) in by_key:
            shown = [trial.with_one_photo() for trial in trials]
            by_key |= few_photos_weights(shown, prior._replace(weights=weights))
        blend = Blend(params, evidence, by_key)
        helpful = set(blend.sources) - set(evidence.doubted)
        findings = {
            "gamma": gamma_for(task.is_unseen) if learns else 0.0,
            "epochs": self.config.train.epochs if attention else 0,
            "seen_classes": prior.num_classes,
            "unseen_classes": int(task.is_unseen.sum()),
            "sources": blend.sources,
            "unhelpful_sources": [x for x in self.described if x not in helpful],
        }
        if evidence.matched:
            findings["known_line"] = _line_by_texts(by_key)
        if trials:
            findings |= findings_of(blend, trials, prior, learns=learns)
        return Fitted(blend, findings)

    def with_photos_of(self, blend: Blend, task: Task) -> Blend:
        """The same weights, with the whitening and means of `task`'s photos."""
        params, photos = self._views(task)
        evidence = dataclasses.replace(blend.evidence, photos=photos)
        return Blend(blend.params | params, evidence, blend.weights)

    def _views(self, task: Task) -> tuple[Params, Photos]:
        whitening, photos = fit_views(
            self.summaries[task.train],
            task.labels[task.train],
            num_classes=len(task.class_names),
            joint_width=self.joint_width,
        )
        return {"whitening": whitening}, photos

    def _prior(self, evidence: Evidence) -> Prior:
        """Of the channels that the config and the data allow."""
        own, num_seen = (
            self.config.model.blend,
            np.count_nonzero(evidence.photos.counts),
        )
        sources = set(listed_sources(own.sources))
        if num_seen < ATTENTION_CLASSES or len(self.features[0].regions) == 1:
            sources.discard(ATTENTION)
        # Without the photos' own channel, the classes that have them would lose.
        uses_photos = PHOTOS in sources and own.learn
        channels = [
            channel
            for channel in evidence.channels(evidence.own_classes.take(np.arange(1)))
            if channel.source in sources
            and channel.name not in FEW
            and (uses_photos or channel.name.startswith(WORDING))
        ]
        if not channels:
            raise InputError(
                f"With model.blend.sources={own.sources}, nothing can score an image. "
                "List photos and leave model.blend.learn on, or list names."
            )
        return Prior.of(channels, int(num_seen))

    def _trials(self, task: Task, evidence: Evidence) -> list[Trial]:
        if np.sum(~task.is_unseen) < 2:
            return []
        note("Trials: the seen classes take turns to play the unseen")
        trials = []
        for own in trial_tasks(task, seed=self.config.data.seed):
            params, photos = self._views(own)
            views = views_of(params["whitening"], np.float32(self.summaries[own.test]))
            known = dataclasses.replace(evidence, photos=photos)
            trials.append(Trial(own, known, views))
        return trials

    def _attention(
        self, task: Task, trials: Sequence[Trial], prior: Prior, run: RunFolder
    ) -> Params | None:
        """Trains it for each trial and for `task`, if the first trial gains by it."""
        if (plain := _without_attention(prior)).keys == prior.keys:
            return None
        attributes = self.described["attributes"][:, 0]
        attention = Attention.of(self.config, attributes, self.features, self.on_epoch)
        first, *others = trials
        first.attributes = attention.scores(first.task, run.trial(1))
        better, usual = (
            fit_weights([first.score(x.keys)], x)[1] for x in (prior, plain)
        )
        if processes.from_first(lambda: better >= (1 - ATTENTION_GAIN) * usual):
            note("Attention for each attribute adds too little, and is left out")
            return None
        for number, trial in enumerate(others, 2):
            trial.attributes = attention.scores(trial.task, run.trial(number))
        return attention.train(task, run)


def _line_by_texts(weights: Weights) -> list[list[float]]:
    """Until trials know better, a stranger is an image that no text fits."""
    scale = sum(y for (_, name), y in weights.items() if name.startswith(WORDING))
    return [[TEXT_SLOPE / max(scale, 1), 0.0, -TEXT_SLOPE * STRANGE_COSINE]] * 2


def _without_attention(prior: Prior) -> Prior:
    return prior.take(np.array([source != ATTENTION for source, _ in prior.keys]))
