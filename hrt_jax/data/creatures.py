"""The demo's data: drawn creatures whose parts carry the attributes.

A class is one choice for each part. Unseen classes are new combinations of choices
that seen classes show. The two data sets have the same classes. One shows a creature
whole on bare ground, and the other among litter, behind leaves and in uneven colours.
"""

import itertools
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from hrt_jax.data.task import Request, Task
from hrt_jax.io.locks import make_once
from hrt_jax.io.storage import atomic_write
from hrt_jax.semantics.attributes import Attributes

PARTS = {
    "body": ("red", "green", "blue"),
    "coat": ("plain", "striped", "spotted"),
    "head": ("yellow", "magenta", "orange"),
    "tail": ("cyan", "pink", "lime"),
    "legs": ("short", "long"),
}
_COLOURED = ("body", "head", "tail")
NUM_SEEN, NUM_UNSEEN = 40, 10
TRAIN_PER_CLASS, TEST_PER_SEEN, TEST_PER_UNSEEN = 15, 5, 20
SIZE = 96
_EARTH = np.array([124, 116, 104])  # ImageNet's mean: the ground gives no features.

# How hard the clutter is, chosen on validation classes.
_NUM_STONES, _NUM_TWIGS, _NUM_LEAVES = 10, 3, 3
_COLOUR_SPREAD = 32  # The standard deviation of each channel, of 255.


# Run folders fingerprint their images, so a changed drawing needs a name of its own.
def plain_creatures(request: Request) -> Task:
    return _creatures(request, "creatures-v1", _draw_plain)


def cluttered_creatures(request: Request) -> Task:
    return _creatures(request, "creatures-cluttered-v1", _draw_cluttered)


def _creatures(request: Request, name: str, draw: Callable[..., Image.Image]) -> Task:
    """Draws the images that the root lacks, and returns their task."""
    root, seed = request.root, request.seed
    rng = np.random.default_rng(seed)
    combinations = list(itertools.product(*PARTS.values()))
    chosen = rng.permutation(len(combinations))[: NUM_SEEN + NUM_UNSEEN]
    kinds = [dict(zip(PARTS, combinations[index], strict=True)) for index in chosen]
    names = tuple("-".join(kind.values()) for kind in kinds)
    is_unseen = np.arange(len(kinds)) >= NUM_SEEN
    counts = np.where(is_unseen, TEST_PER_UNSEEN, TRAIN_PER_CLASS + TEST_PER_SEEN)
    labels = np.repeat(np.arange(len(kinds)), counts)
    numbers = np.concatenate([np.arange(count) for count in counts])

    folder = root / f"{name}-seed{seed}"
    places = list(zip(labels.tolist(), numbers.tolist(), strict=True))
    images = [folder / names[label] / f"{number:02d}.png" for label, number in places]

    def draw_missing() -> None:
        for path, (label, number) in zip(images, places, strict=True):
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                variation = np.random.default_rng([seed, label, number])
                with atomic_write(path) as file:
                    draw(kinds[label], variation).save(file, "PNG", compress_level=1)

    if missing := [path for path in images if not path.exists()]:
        make_once(folder, missing[-1], draw_missing)

    attributes = [(part, value) for part, values in PARTS.items() for value in values]
    phrases = tuple(f"{value} {part}" for part, value in attributes)
    is_train = ~is_unseen[labels] & (numbers < TRAIN_PER_CLASS)
    return Task(
        images=tuple(images),
        labels=labels,
        train=np.flatnonzero(is_train),
        test=np.flatnonzero(~is_train),
        class_names=names,
        class_vectors=np.array(
            [[kind[part] == value for part, value in attributes] for kind in kinds],
            np.float32,
        ),
        is_unseen=is_unseen,
        attributes=Attributes(phrases, phrases),
        validation_folds=tuple(np.arange(NUM_SEEN).reshape(-1, NUM_UNSEEN)),
    )


def _draw_plain(kind: dict[str, str], rng: np.random.Generator) -> Image.Image:
    image = _ground(rng)
    _add_creature(image, kind, rng)
    return _facing_either_way(image, rng)


def _draw_cluttered(kind: dict[str, str], rng: np.random.Generator) -> Image.Image:
    """Stones have the colours of parts, twigs pass for legs, and leaves hide parts."""
    image = _ground(rng)
    pen = ImageDraw.Draw(image)

    def shade(colour: str) -> str:
        channels = rng.normal(ImageColor.getrgb(colour), _COLOUR_SPREAD).clip(0, 255)
        return "#" + channels.astype(np.uint8).tobytes().hex()

    def oval(margin: float, radii: tuple[float, float], colour: str) -> None:
        centre, half = rng.uniform(margin, SIZE - margin, 2), rng.uniform(*radii, 2)
        pen.ellipse([*(centre - half), *(centre + half)], shade(colour))

    colours = [colour for part in _COLOURED for colour in PARTS[part]]
    for _ in range(_NUM_STONES):
        oval(0, (2, 5), rng.choice(colours))
    for _ in range(_NUM_TWIGS):
        start = rng.uniform(0, SIZE, 2)
        pen.line([*start, *(start + rng.uniform(-12, 12, 2))], "black", width=2)
    _add_creature(image, kind | {part: shade(kind[part]) for part in _COLOURED}, rng)
    for _ in range(_NUM_LEAVES):
        oval(12, (5, 10), "darkolivegreen")
    return _facing_either_way(image, rng)


def _ground(rng: np.random.Generator) -> Image.Image:
    ground = rng.normal(_EARTH + rng.uniform(-10, 10), 6, (SIZE, SIZE, 3))
    return Image.fromarray(ground.clip(0, 255).astype(np.uint8))


def _add_creature(
    image: Image.Image, kind: dict[str, str], rng: np.random.Generator
) -> None:
    """Of random size and place."""
    pen = ImageDraw.Draw(image)
    centre, scale = SIZE / 2 + rng.uniform(-6, 6, 2), rng.uniform(0.85, 1.05)

    def place(*points: tuple[float, float]) -> list[float]:
        return (centre + scale * np.array(points)).ravel().tolist()

    def disc(x: float, y: float, radius: float, colour: str) -> None:
        pen.ellipse(place((x - radius, y - radius), (x + radius, y + radius)), colour)

    for x in (-10, 10):
        foot = 38 if kind["legs"] == "long" else 21
        pen.line(place((x, 8), (x, foot), (x + 6, foot)), "black", width=3)
    pen.polygon(place((-18, 0), (-40, -20), (-38, 8)), kind["tail"])
    pen.ellipse(place((-23, -15), (23, 15)), kind["body"])
    for x in (-12, -4, 4, 12):
        if kind["coat"] == "striped":
            pen.line(place((x, -11), (x, 11)), "black", width=3)
        elif kind["coat"] == "spotted":
            disc(x, 5 if x in (-12, 4) else -5, 3, "white")
    disc(25, -18, 12, kind["head"])
    disc(29, -21, 2, "black")


def _facing_either_way(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return (
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.integers(2) else image
    )
