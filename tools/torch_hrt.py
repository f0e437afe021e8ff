"""HRT in plain, eager PyTorch: the peer in benchmark.py.

Like the JAX model it multiplies weights together once a step: T is folded into the
pose layer, and the attribute vectors into the decoder. It takes the same weights.
"""

import math

import torch
from ml_collections import ConfigDict
from torch import Tensor
from torch.nn import functional as F

Weights = dict[str, Tensor]


def loss(
    config: ConfigDict,
    weights: Weights,
    regions: Tensor,
    labels: Tensor,
    class_vectors: Tensor,
    is_unseen: Tensor,
    gamma: Tensor,
) -> Tensor:
    patches = F.normalize(regions.to(class_vectors.dtype), dim=-1)
    capsules = _patch_capsules(config.model, weights, patches)
    aligned = _agreement(config.model, weights, capsules).softmax(-1) @ patches
    scores, gates = (
        (aligned * (weights["attribute_vectors"] @ weights[f"decoder.{name}"])).sum(-1)
        for name in ("score_kernel", "gate_kernel")
    )
    gated = scores * gates.sigmoid()
    class_vectors = F.normalize(class_vectors, dim=-1)
    class_scores = gated @ class_vectors.T
    unseen_mass = (class_scores + gamma).softmax(-1)[:, is_unseen].sum(-1).mean()
    return (
        F.cross_entropy(class_scores, labels)
        - config.loss.weights.calibration * unseen_mass.log()
        + config.loss.weights.regression * F.mse_loss(gated, class_vectors[labels])
    )


def _patch_capsules(model: ConfigDict, weights: Weights, patches: Tensor) -> Tensor:
    kernel, bias, transform = (
        weights[f"patch_routing.{name}"]
        for name in ("pose_kernel", "pose_bias", "transform")
    )
    bias = torch.einsum("ikp,kjp->ijp", bias, transform).flatten(0, 1)
    if model.patch_routing == "mean":
        kernel = torch.einsum("ikpc,kjp->ijc", kernel, transform / bias.shape[1])
        capsules = F.linear(patches, kernel.flatten(0, 1), bias.mean(1))
    else:
        kernel = torch.einsum("ikpc,kjp->ijpc", kernel, transform).flatten(0, 2)
        votes = F.linear(patches, kernel, bias.flatten()).unflatten(-1, bias.shape)
        layer = weights["patch_routing.activation_layer"]
        activations = F.linear(patches, layer[:, :-1], layer[:, -1]).sigmoid()
        capsules = _em(weights, votes, activations[..., None, :], model.em_iterations)
    return _layer_norm(weights, "patch_routing", capsules)


def _em(weights: Weights, votes: Tensor, activations: Tensor, num_iters: int) -> Tensor:
    """One parent and a background. Votes are (batch, patch, dim, child)."""
    beta, gamma = weights["patch_routing.beta"], weights["patch_routing.gamma"]
    shares = activations
    for iteration in range(num_iters):
        mass = shares.sum(-1, keepdim=True)
        normalised = (shares / mass).mT
        mean = votes @ normalised
        if iteration + 1 == num_iters:
            break
        squares = (votes - mean) ** 2
        spread = squares @ normalised
        variance = spread + 1e-8
        log_variance = variance.log().sum(-2, keepdim=True)
        distance = variance.reciprocal().mT @ squares
        if iteration == 0:
            background = -(distance / 2 + log_variance + 16 * math.log(2)) / 2
        nats = (2 * math.pi * variance).log() + spread / variance
        logit = 1e-3 * (beta - gamma * mass - mass * nats.sum(-2, keepdim=True) / 2)
        fit = -(distance + log_variance) / 2
        shares = activations * (logit + fit - background).sigmoid()
    return mean[..., 0]


def _agreement(model: ConfigDict, weights: Weights, capsules: Tensor) -> Tensor:
    """Returns (batch, attr, patch). Votes are (patch, batch, dim, attr)."""
    batch, patches, _ = capsules.shape
    transform = weights["attribute_routing.transform"].permute(3, 0, 1, 2).flatten(2)
    votes = capsules.transpose(0, 1).reshape(patches, -1, 4) @ transform
    votes = votes.view(patches, batch, 16, -1).softmax(2)
    agreement = (votes * weights["attribute_capsules"].T.contiguous()).sum(2)
    for _ in range(model.inverted_iterations - 1):
        sums = (agreement.softmax(-1)[:, :, None] * votes).sum(0)
        parents = _layer_norm(weights, "attribute_routing", sums.mT).mT.contiguous()
        agreement = model.agreement_scale * (votes * parents).sum(2)
    return agreement.permute(1, 2, 0)


def _layer_norm(weights: Weights, module: str, capsules: Tensor) -> Tensor:
    scale, bias = (weights[f"{module}.norm.{name}"] for name in ("scale", "bias"))
    return F.layer_norm(capsules, scale.shape, scale, bias)
