"""Optimisers and the schedules of their rates."""

import optax
from ml_collections import ConfigDict

from hrt_jax.models.records import Params

WARMUP_SHARE = 0.05


def build_optimizer(
    train: ConfigDict, steps_per_epoch: int
) -> optax.GradientTransformation:
    """The optimiser that `config.train` names."""
    if train.schedule == "cosine":
        steps = max(train.epochs * steps_per_epoch, 2)
        warmup = max(round(WARMUP_SHARE * steps), 1)
        schedule = optax.warmup_cosine_decay_schedule(1 / warmup, 1.0, warmup, steps)
    else:
        cut = train.cut_after_epoch * steps_per_epoch
        schedule = optax.piecewise_constant_schedule(1.0, {cut: 0.1})
    if train.optimizer == "adam":
        direction = optax.scale_by_adam(b2=0.99)
    else:
        # PyTorch's RMSprop. Optax's puts epsilon under the root, and the rate before
        # the momentum.
        scale = optax.scale_by_rms(0.99, 1e-8, eps_in_sqrt=False)
        direction = optax.chain(scale, optax.trace(0.9))

    def add_decay(grads: Params, params: Params) -> Params:
        decay = _scale_groups(params, train.decay_scales)
        return optax.tree.add_scale(grads, train.weight_decay, decay)

    return optax.chain(
        optax.stateless(add_decay),  # An L2 penalty, as in PyTorch; not AdamW's decay.
        direction,
        optax.stateless(lambda updates, _: _scale_groups(updates, train.rate_scales)),
        optax.scale_by_learning_rate(lambda step: train.learning_rate * schedule(step)),
    )


def _scale_groups(tree: Params, scales: ConfigDict) -> Params:
    """Scales each top-level group of weights by the factor of its name, or by 1.

    `optax.partition` would do, but its state is not that of the stored checkpoints.
    """
    return {
        name: optax.tree.scale(scales.get(name, 1.0), x) for name, x in tree.items()
    }
