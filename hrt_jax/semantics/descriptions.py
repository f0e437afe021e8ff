"""Free text to a few numbers a class: TF-IDF, then PCA."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Shaped

MAX_TERMS = 20_000
# The descriptions together vary as much as eight even columns of yes and no.
_TOTAL_VARIANCE = 2.0
# Chinese and Japanese put no spaces between words, so each character is one.
_WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{1,30}"
_FUNCTION_WORDS = {"a", "an", "the", "this", "that", "it", "its", "they", "their"}
_FUNCTION_WORDS |= {"is", "are", "be", "has", "have", "and", "or", "but", "which", "as"}
_FUNCTION_WORDS |= {"of", "in", "on", "at", "to", "by", "for", "from", "with", "very"}
_DENSE_CELLS = 1 << 24  # Above this, PCA keeps the weights sparse.

Weights = Any
"""(class, term), as a NumPy array or a sparse one."""


class Vocabulary(NamedTuple):
    terms: Shaped[np.ndarray, " term"]
    idf: Float[np.ndarray, " term"]

    def apply(self, texts: Sequence[str]) -> Weights:
        vectorizer = _vectorizer(self.terms.tolist())
        vectorizer.idf_ = self.idf
        return scipy.sparse.csr_array(vectorizer.transform(texts))

    def understands(self, texts: Sequence[str]) -> Bool[np.ndarray, " cls"]:
        """Whether each text has a known, informative word, unlike `a bird`."""
        # An IDF of 1 is that of a word in every description.
        telling = {x for x in self.terms[self.idf > 1].tolist() if " " not in x}
        telling, analyze = telling - _FUNCTION_WORDS, _vectorizer(None).build_analyzer()
        return np.array([not telling.isdisjoint(analyze(text)) for text in texts])


class Projection(NamedTuple):
    mean: Float[np.ndarray, " term"]
    components: Float[np.ndarray, "attr term"]

    def apply(self, rows: Weights) -> Float[np.ndarray, "cls attr"]:
        """Projects TF-IDF rows. An empty row gets 0, the seen classes' mean."""
        components = self.components.T.astype(np.float64)
        return (rows @ components - self.mean @ components) * _is_filled(rows)[:, None]


def fit_vocabulary(texts: Sequence[str]) -> Vocabulary | None:
    """The terms of `texts` and their IDF, or None if there are no words."""
    vectorizer = _vectorizer(None)
    if not any(map(vectorizer.build_analyzer(), texts)):
        return None
    vectorizer.fit(texts)
    return Vocabulary(vectorizer.get_feature_names_out().astype(str), vectorizer.idf_)


def fit_projection(rows: Weights, dim: int) -> Projection | None:
    """At most `dim` principal components. None if the rows do not differ."""
    from sklearn.decomposition import PCA  # Slow to import.

    rows = scipy.sparse.csr_array(rows)[np.flatnonzero(_is_filled(rows))]
    if not rows.nnz or not (rows.max(axis=0) - rows.min(axis=0)).count_nonzero():
        return None
    count, solver = min(dim, rows.shape[0] - 1, rows.shape[1]), "arpack"
    if math.prod(rows.shape) <= _DENSE_CELLS or count == rows.shape[1]:
        rows, solver = rows.toarray(), "randomized"
    pca = PCA(count, copy=False, svd_solver=solver, random_state=0).fit(rows)
    variances = pca.explained_variance_
    components = pca.components_[variances > 1e-9 * variances[0]]
    components *= (_TOTAL_VARIANCE / variances.sum()) ** 0.5
    return Projection(pca.mean_, components.astype(np.float32))


def refit_projection(rows: Weights, dim: int) -> Projection:
    """Exactly `dim` components: zeros for those that the rows lack."""
    width = rows.shape[1]
    empty = Projection(np.zeros(width), np.empty((0, width)))
    mean, components = fit_projection(rows, dim) or empty
    return Projection(mean, np.pad(components, ((0, dim - len(components)), (0, 0))))


def _is_filled(rows: Weights) -> Bool[np.ndarray, " cls"]:
    return (rows != 0).sum(axis=1) > 0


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
