"""Runs a trained model over images' features."""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from hrt_jax.compute import devices
from hrt_jax.compute.compilation import compile_for
from hrt_jax.features.inputs import Features, Row, stack_inputs
from hrt_jax.io.progress import progress_bar
from hrt_jax.io.threads import map_ahead
from hrt_jax.models import Inputs, Model, Params

NOT_FINITE = (
    "Some images got scores that are not finite. Delete their features if these are "
    "damaged, or train at a lower learning rate."
)
Select = Callable[[Any, Any], Any]
"""(a model's outputs, its embedded classes) -> the arrays to keep, images first."""


def class_scores(outputs: Any, classes: Any) -> Any:
    return outputs.class_scores


@dataclasses.dataclass(eq=False)
class Scorer:
    """A model's forward pass, compiled once. Its scores are those before gamma."""

    model: Model
    class_vectors: Float[np.ndarray, "cls attr"]
    batch_size: int
    precision: str
    select: Select = class_scores
    compiled: dict[Any, Any] = dataclasses.field(default_factory=dict)
    """Scorers of one model and precision may share this, and then compile less."""

    def batches(self, params: Params, features: Features) -> Iterator[Any]:
        """Yields what is selected for each batch of stored features, on all devices."""
        count = len(features)
        size = min(self.batch_size, count) or 1

        def read(start: int) -> tuple[Inputs, int]:
            # A short last batch is filled with repeats, to keep its shape.
            rows = np.arange(start, start + size).clip(max=count - 1)
            return devices.place_share(features.inputs, rows), min(size, count - start)

        batches = map_ahead(read, range(0, count, size), at_once=1)
        with progress_bar("Scoring", total=count, unit="image", delay=2) as bar:
            for selected, done in self._run(params, batches, on_all_devices=True):
                yield selected
                bar.update(done)

    def images(self, params: Params, rows: Iterable[Row]) -> Iterator[Any]:
        """Yields what is selected for each image as it arrives, on one device."""
        rows, size = iter(rows), self.batch_size
        groups = iter(lambda: list(itertools.islice(rows, size)), [])
        batches = ((stack_inputs(group, size), len(group)) for group in groups)
        for selected, count in self._run(params, batches, on_all_devices=False):
            for index in range(count):
                yield jax.tree.map(operator.itemgetter(index), selected)

    def embed(self, params: Params) -> Any:
        """The classes, as the model's `apply` takes them."""
        return jax.jit(self.model.embed)(params, self.class_vectors)

    def _run(
        self,
        params: Params,
        batches: Iterable[tuple[Inputs, int]],
        *,
        on_all_devices: bool,
    ) -> Iterator[tuple[Any, int]]:
        """Takes and yields pairs: a batch, and its number of images before padding."""
        classes, results = self.embed(params), None
        if on_all_devices:
            params, classes = devices.place((params, classes))
            results = devices.sharding(split=False)
        for inputs, count in batches:
            arguments = params, inputs, classes
            key = self.select, results, inputs.regions.shape, self.class_vectors.shape
            if key not in self.compiled:
                self.compiled[key] = compile_for(
                    self._forward, *arguments, precision=self.precision, results=results
                )
            selected = jax.device_get(self.compiled[key](*arguments))
            yield jax.tree.map(operator.itemgetter(slice(count)), selected), count

    def _forward(self, params: Params, inputs: Inputs, classes: Any) -> Any:
        return self.select(self.model.apply(params, inputs, classes), classes)
