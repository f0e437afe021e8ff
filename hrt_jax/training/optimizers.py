"""Optimisers and the schedules of their rates."""

import optax
from jaxtyping import ArrayLike
from ml_collections import ConfigDict

WARMUP_SHARE = 0.05


def build_optimizer(
    train: ConfigDict,
    steps_per_epoch: int,
    learning_rate: ArrayLike,
    weight_decay: ArrayLike,
) -> optax.GradientTransformation:
    """The optimiser that `config.train` names. The two numbers may be traced."""
    if train.schedule == "cosine":
        steps = max(train.epochs * steps_per_epoch, 2)
        warmup = max(round(WARMUP_SHARE * steps), 1)
        schedule = optax.warmup_cosine_decay_schedule(1 / warmup, 1.0, warmup, steps)
    else:
        cut = train.cut_after_epoch * steps_per_epoch
        schedule = optax.piecewise_constant_schedule(1.0, {cut: 0.1})
    decay = optax.add_decayed_weights(weight_decay)
    if train.optimizer == "adamw":
        direction = [optax.scale_by_adam(), decay]
    else:
        # PyTorch's RMSprop. Optax's puts epsilon under the root, and the rate before
        # the momentum.
        scale = optax.scale_by_rms(0.99, 1e-8, eps_in_sqrt=False)
        direction = [decay, scale, optax.trace(0.9)]
    rate = optax.scale_by_learning_rate(lambda step: learning_rate * schedule(step))
    return optax.chain(*direction, rate)
