"""The two routing kernels in plain PyTorch. Votes are (example, child, parent, dim)."""

import math

from torch import Tensor
from torch.nn import functional as F


def em_routing(votes: Tensor, activations: Tensor, num_iters: int) -> Tensor:
    """With a background."""
    shares = 1 / votes.shape[2]
    for iteration in range(num_iters):
        weights = (shares * activations[..., None])[..., None]
        mass = weights.sum(1, keepdim=True)
        weights = weights / mass
        mean = (weights * votes).sum(1, keepdim=True)
        if iteration + 1 == num_iters:
            break
        squares = (votes - mean) ** 2
        spread = (weights * squares).sum(1, keepdim=True)
        variance = spread + 1e-8
        distance, log_variance = (squares / variance).sum(-1), variance.log().sum(-1)
        if iteration == 0:
            background = (
                -(distance / 2 + log_variance + votes.shape[3] * math.log(2)) / 2
            )
        nats = (2 * math.pi * variance).log() + spread / variance
        logits = -1e-3 * (mass * nats).sum(-1) / 2
        odds = logits - (distance + log_variance) / 2 - background
        shares = F.pad(odds, (0, 1)).softmax(-1)[..., :-1]
    return mean[:, 0]


def inverted_routing(votes: Tensor, parents: Tensor, num_iters: int) -> Tensor:
    for _ in range(num_iters):
        shares = (votes * parents[:, None]).sum(-1).softmax(-1)
        parents = F.layer_norm((shares[..., None] * votes).sum(1), votes.shape[-1:])
    return parents
