"""The metrics, from a whole matrix of scores."""

from hrt_jax.evaluation import calibration, metrics
from hrt_jax.evaluation.retrieval_map import RetrievalRanks


def zero_shot_metrics(scores, labels, is_unseen, gamma):
    leaders = metrics.leaders_of(scores, is_unseen)
    return metrics.zero_shot_metrics(leaders, labels, is_unseen, gamma)


def margins_of(scores, labels, is_unseen):
    leaders = metrics.leaders_of(scores, is_unseen)
    return calibration.margins_of(leaders, labels, is_unseen)


def mean_precision(scores, labels, is_unseen, share, batch_size=2):
    ranks = RetrievalRanks(labels, is_unseen)
    for start in range(0, len(labels), batch_size):
        ranks.add(*(x[start : start + batch_size] for x in (scores, labels)))
    return ranks.mean_precision(share)
