"""Fast forms of HRT's products: folded weights, memory layouts and chunk sizes.

Nothing here changes a result. Arrays keep the pose matrix's axes first and the long
axes last, so that sums over a capsule's entries vectorise.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.compute.chunks import CACHED_PATCHES, chunk_for, keep_for_backward
from hrt_jax.compute.precision import matmul
from hrt_jax.models.layers import unfused

_VOTE_ENTRIES_PER_CHUNK = 40_000


class PrimaryWeights(NamedTuple):
    kernel: Float[Array, "side side primary channel"]
    bias: Float[Array, "side side primary"]
    transform: Float[Array, "side side primary"]


def primary_votes(
    weights: PrimaryWeights, activation_layer: Float[Array, "primary channel_and_bias"]
) -> Callable[[Array], tuple[Array, Array]]:
    """Maps patches to votes, `pose @ transform`, and activation logits in one product.

    Their shapes are (patch, primary, 1, dim) and (patch, primary).
    """
    kernel, bias, transform = weights
    num_primary, width = activation_layer.shape
    # Votes are linear in the poses, so the transform folds into the pose layer. Biases
    # are the weights of a constant channel, which saves a pass over the votes.
    pose_layer = jnp.concatenate([kernel, bias[..., None]], axis=-1)
    vote_layer = (pose_layer[:, :, None] * transform[None, ..., None]).sum(axis=1)
    layer = jnp.concatenate([vote_layer.reshape(-1, width), activation_layer])

    def cast_votes(patches: Array) -> tuple[Array, Array]:
        patches = jnp.pad(patches, ((0, 0), (0, 1)), constant_values=1)
        outputs = matmul(patches, layer, transposed=True)
        outputs = outputs.reshape(len(patches), -1, num_primary)
        outputs = unfused(keep_for_backward(outputs))
        return jax.vmap(lambda rows: (rows[:-1, None].T, rows[-1]))(outputs)

    return cast_votes


def mean_vote(weights: PrimaryWeights) -> Callable[[Array], Array]:
    """Maps patches to the mean of `pose @ transform`, folded into one affine layer."""
    side, _, num_primary = weights.transform.shape
    averaging = weights.transform.swapaxes(0, 1).reshape(1, side, -1) / num_primary
    averaging = averaging.repeat(side, axis=0)
    kernel, bias = (
        averaging @ x.reshape(side, side * num_primary, -1)
        for x in (weights.kernel, weights.bias)
    )
    kernel, bias = kernel.reshape(side**2, -1), bias.reshape(side**2, 1)
    # Patches last, or the kernel's gradient would be a slow, transposed product.
    return lambda patches: keep_for_backward(unfused(kernel @ patches.T) + bias).T


def attribute_votes(
    capsules: Float[Array, "patch dim"],
    transform: Float[Array, "side side attr #patch"],
    softmax: bool,
) -> Float[Array, "patch attr dim"]:
    """`pose @ transform` for each patch and attribute; `softmax` is over `dim`."""
    (num_patches, dim), (side, _, num_attributes, _) = capsules.shape, transform.shape
    # Flattened, or XLA would keep the patch-major layout and not vectorise.
    poses = unfused(capsules.T.ravel()).reshape(side, side, 1, num_patches)
    # Copied to each attribute by a product: its gradient is then a product too, where
    # a broadcast's would be a slow strided sum.
    poses = jnp.ones((side, side, num_attributes, 1), capsules.dtype) @ poses
    votes = unfused((poses[:, :, None] * transform[None]).sum(axis=1))
    votes = votes.reshape(dim, num_attributes, num_patches)
    return (jax.nn.softmax(votes, axis=0) if softmax else votes).T


def with_parents_last(normalize: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """`normalize`, with its (parent, dim) input and output stored transposed."""
    return lambda sums: unfused(normalize(unfused(sums.T).T).T).T


def chunk_sizes(
    num_patches: int, vote_entries: int, *, runs_em: bool, override: int
) -> tuple[int, int, int]:
    """Images per chunk for patch routing, attention and decoding; 0 is the whole batch.

    Each stage loops over the batch by itself, since one stage's weights fit a CPU's
    cache and all together do not. `vote_entries` is per image, and 0 without routing.
    """
    plain = CACHED_PATCHES // num_patches
    # EM's large weights are read, and their gradient added, once per chunk.
    routing = 4 * CACHED_PATCHES // num_patches if runs_em else plain
    # The votes' layout suits one image, so only very small ones share a chunk.
    attention = _VOTE_ENTRIES_PER_CHUNK // vote_entries if vote_entries else plain
    if override:
        return override, override, override
    return chunk_for(routing), chunk_for(attention), chunk_for(plain)
