"""HRT in plain PyTorch: the peer in benchmark.py.

Like the JAX model it multiplies weights together once a step: T is folded into the
pose layer, and the attribute vectors into the decoder. It takes the same weights.
"""

import math
from types import SimpleNamespace

import torch
from ml_collections import ConfigDict
from torch import Tensor
from torch.nn import functional as F

Weights = dict[str, Tensor]


class Model:
    """Holds plain values, as torch.compile cannot see through a ConfigDict."""

    def __init__(self, config: ConfigDict):
        self.model = SimpleNamespace(**config.model)
        self.loss_weights = config.loss.weights.to_dict()
        self.gamma = config.gamma.unseen - config.gamma.seen

    def scores(
        self, weights: Weights, regions: Tensor, _: Tensor, vectors: Tensor, *__: Tensor
    ) -> Tensor:
        return self._gated(weights, regions) @ F.normalize(vectors, dim=-1).T

    def loss(
        self,
        weights: Weights,
        regions: Tensor,
        labels: Tensor,
        vectors: Tensor,
        is_unseen: Tensor,
    ) -> Tensor:
        gated, vectors = self._gated(weights, regions), F.normalize(vectors, dim=-1)
        class_scores, labels = gated @ vectors.T, labels.long()
        shares = (class_scores + self.gamma * is_unseen).softmax(-1)
        unseen_mass = (shares * is_unseen).sum(-1).mean()
        return (
            F.cross_entropy(class_scores, labels)
            - self.loss_weights["calibration"] * unseen_mass.log()
            + self.loss_weights["regression"] * F.mse_loss(gated, vectors[labels])
        )

    def _gated(self, weights: Weights, regions: Tensor) -> Tensor:
        words = weights["attribute_vectors"]
        patches = F.normalize(regions.to(words.dtype), dim=-1)
        capsules = _patch_capsules(self.model, weights, patches)
        aligned = _agreement(self.model, weights, capsules).softmax(-1) @ patches
        scores, gates = (
            (aligned * (words @ weights[f"decoder.{name}"])).sum(-1)
            for name in ("score_kernel", "gate_kernel")
        )
        return scores * gates.sigmoid()


def optimizer(config: ConfigDict, weights: Weights) -> torch.optim.Optimizer:
    train = config.train
    options = {"lr": train.learning_rate, "weight_decay": train.weight_decay}
    if train.optimizer == "adam":
        return torch.optim.Adam(weights.values(), fused=True, **options)
    return torch.optim.RMSprop(weights.values(), momentum=0.9, **options)


def _patch_capsules(
    model: SimpleNamespace, weights: Weights, patches: Tensor
) -> Tensor:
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


def _agreement(model: SimpleNamespace, weights: Weights, capsules: Tensor) -> Tensor:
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
