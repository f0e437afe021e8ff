"""Free text to a few numbers a class: TF-IDF, then PCA."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

MAX_TERMS = 20_000
# The descriptions together vary as much as eight even columns of yes and no.
_TOTAL_VARIANCE = 2.0
# Chinese and Japanese put no spaces between words, so each character is one.
_WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{1,30}"


class Vocabulary(NamedTuple):
    terms: Shaped[np.ndarray, " term"]
    idf: Float[np.ndarray, " term"]

    def apply(self, texts: Sequence[str]) -> Float[np.ndarray, "cls term"]:
        vectorizer = _vectorizer(self.terms.tolist())
        vectorizer.idf_ = self.idf
        return vectorizer.transform(texts).toarray()


class Projection(NamedTuple):
    mean: Float[np.ndarray, " term"]
    components: Float[np.ndarray, "attr term"]

    def apply(
        self, rows: Float[np.ndarray, "cls term"]
    ) -> Float[np.ndarray, "cls attr"]:
        """An empty row says nothing, and gets the seen classes' mean, which is 0."""
        components = self.components.T.astype(np.float64)
        return (rows @ components - self.mean @ components) * rows.any(1, keepdims=True)


def fit_vocabulary(texts: Sequence[str]) -> Vocabulary | None:
    """None if the texts hold no word."""
    vectorizer = _vectorizer(None)
    if not any(map(vectorizer.build_analyzer(), texts)):
        return None
    vectorizer.fit(texts)
    return Vocabulary(vectorizer.get_feature_names_out().astype(str), vectorizer.idf_)


def fit_projection(rows: Float[np.ndarray, "cls term"], dim: int) -> Projection | None:
    """At most `dim` principal components. None if the rows do not differ."""
    from sklearn.decomposition import PCA  # Slow to import.

    rows = rows[rows.any(axis=1)]
    if not len(rows) or not np.ptp(rows, axis=0).any():
        return None
    count = min(dim, len(rows) - 1, rows.shape[1])
    pca = PCA(count, copy=False, svd_solver="randomized", random_state=0).fit(rows)
    variances = pca.explained_variance_
    components = pca.components_[variances > 1e-9 * variances[0]]
    components *= (_TOTAL_VARIANCE / variances.sum()) ** 0.5
    return Projection(pca.mean_, components.astype(np.float32))


def refit_projection(rows: Float[np.ndarray, "cls term"], dim: int) -> Projection:
    """Exactly `dim` components: zeros for those that the rows lack."""
    width = rows.shape[1]
    mean, components = fit_projection(rows, dim) or (
        np.zeros(width),
        np.empty((0, width)),
    )
    return Projection(mean, np.pad(components, ((0, dim - len(components)), (0, 0))))


def _vectorizer(terms: list[str] | None) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    # Pairs tell `red wing, blue tail` from `blue wing, red tail`. There is no list of
    # stop words: the usual one holds `no`, `two`, `back` and `bill`.
    return TfidfVectorizer(
        strip_accents="unicode",
        token_pattern=_WORD,
        ngram_range=(1, 2),
        max_features=MAX_TERMS,
        vocabulary=terms,
    )
