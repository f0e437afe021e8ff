"""What a user asks a blend for, as the vectors of its sources."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from hrt_jax.backbones.image_text import ImageText
from hrt_jax.errors import InputError, listing
from hrt_jax.features.texts import text_vectors
from hrt_jax.inference.new_classes import NewClasses, taught_vectors
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.progress import note
from hrt_jax.models.blend.channels import FIRST_TEXT, FURTHER_TEXT, Query, has
from hrt_jax.models.blend.sources import ClassFacts, describe, listed_sources
from hrt_jax.semantics.names import bare_key, name_key
from hrt_jax.semantics.normalization import normalize


def class_facts(
    semantics: ConfigDict,
    names: Sequence[str],
    descriptions: Sequence[str],
    vectors: Float[np.ndarray, "cls attr"],
    has_attributes: Bool[np.ndarray, " cls"],
    *,
    seen: Float[np.ndarray, "seen attr"],
    image_text: ImageText | None,
    subject: str,
) -> ClassFacts:
    """`seen` are the seen classes' vectors, by which `vectors` are normalised."""
    if vectors.size:
        vectors = normalize(vectors, seen, semantics) * has_attributes[:, None]
    encode = functools.partial(text_vectors, image_text) if image_text else None
    return ClassFacts(names, descriptions, vectors, subject, encode)


def query_of(
    run: TrainedRun, classes: NewClasses, have_photos: np.ndarray | bool = False
) -> Query:
    """A class of the run keeps its photos, and each source that its new row lacks."""
    assert run.blend
    table, vectors, has_attributes = classes
    own = run.blend.evidence.described
    facts = class_facts(
        run.config.semantics,
        table.names,
        table.descriptions or [""] * len(table.names),
        vectors,
        has_attributes,
        seen=taught_vectors(run.semantics),
        image_text=run.image_text(),
        subject=run.folder.validation().get("subject", ""),
    )
    given, known_as = describe(own, facts), numbers_of(table.names, run.class_names)
    described, is_known = {}, (known_as >= 0) | have_photos
    for source, stored in own.items():
        kept = stored[known_as] * (known_as >= 0)[:, None, None]
        new = given.get(source, kept)
        # A known name keeps its vectors, which `add` may have fitted to its photos.
        is_new = has(new) & ((known_as < 0) | (source != "names"))
        described[source] = np.where(is_new[:, None, None], new, kept)
        if source in run.blend.sources:
            is_known |= described[source].any(axis=(1, 2))
    listed = listed_sources(run.config.model.blend.sources)
    if "names" in own and "descriptions" in set(listed) - own.keys():
        described["names"] = _with_descriptions(described["names"], facts)
    elif any(facts.descriptions) and facts.encode and "descriptions" not in own:
        note(f"{table.path.name}: the run does not use descriptions")
    if not is_known.all():
        unknown = listing(map(table.mention, np.flatnonzero(~is_known)))
        raise InputError(
            f"{table.path}: the run knows classes by {listing(run.blend.sources)}, "
            f"and has none of that for: {unknown}."
        )
    return Query(described, known_as)


def _with_descriptions(names: np.ndarray, facts: ClassFacts) -> np.ndarray:
    """For a run that had none: they join the names, at the weight before any trial."""
    texts = describe(["descriptions"], facts).get("descriptions")
    if texts is None:
        return names
    share = has(texts)[:, None, None] * FURTHER_TEXT / (FIRST_TEXT + FURTHER_TEXT)
    return (names + share * (texts - names)).astype(np.float32)


def numbers_of(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Each name's position in `known`, or -1."""
    positions = {
        key(name): number
        for key in (bare_key, name_key)
        for number, name in enumerate(known)
    }
    return np.array(
        [positions.get(name_key(x), positions.get(bare_key(x), -1)) for x in names]
    )
