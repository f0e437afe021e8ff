"""Each routing kernel alone, forward and backward, over a batch of examples."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.timing import Row, median_seconds
from hrt_jax import routing

# Example, child, parent, dim. HRT's EM routes each patch apart, to one parent.
SHAPES = {
    "em": {
        "CUB": (9800, 128, 1, 16),
        "capsules": (64, 288, 32, 16),
        "one": (1, 288, 32, 16),
    },
    "inverted": {
        "CUB": (50, 196, 312, 16),
        "SUN": (150, 49, 102, 16),
        "one": (1, 196, 312, 16),
    },
}
ITERATIONS = {"em": 5, "inverted": 2}


def rows() -> Iterator[Row]:
    for kernel, shapes in SHAPES.items():
        for name, shape in shapes.items():
            ours, peer = (functools.partial(x, kernel, shape) for x in (_jax, _torch))
            yield Row(f"kernel, {kernel}", name, ours, [peer])


def _arguments(kernel: str, shape: tuple[int, ...]) -> list[np.ndarray]:
    """The votes, and the children's activations or the first parents."""
    second = shape[:2] if kernel == "em" else (shape[0], *shape[2:])
    return [np.random.default_rng(0).random(x, np.float32) for x in (shape, second)]


def _jax(kernel: str, shape: tuple[int, ...], _: Path) -> float:
    route = getattr(routing, f"{kernel}_routing")
    route = functools.partial(route, num_iters=ITERATIONS[kernel])
    if kernel == "em":
        route = functools.partial(route, background=True)

    def loss(*arguments: Any) -> jax.Array:
        return routing.map_examples(route, *arguments).parents[..., 0].sum()

    arguments = jax.device_put(_arguments(kernel, shape))
    gradient = routing.jit(jax.grad(loss, argnums=(0, 1)))
    return median_seconds(lambda: jax.block_until_ready(gradient(*arguments)))


def _torch(kernel: str, shape: tuple[int, ...], _: Path) -> float:
    import torch

    from benchmarks import torch_routing

    route = getattr(torch_routing, f"{kernel}_routing")
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    arguments = [
        torch.tensor(x, device=device, requires_grad=True)
        for x in _arguments(kernel, shape)
    ]

    def gradient() -> None:
        loss = route(*arguments, ITERATIONS[kernel])[..., 0].sum()
        torch.autograd.grad(loss, arguments)[1].cpu()

    return median_seconds(gradient)
