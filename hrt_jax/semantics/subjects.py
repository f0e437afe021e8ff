"""Guesses what kind of thing a set's classes are, for the wording of their names."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from hrt_jax.semantics.wordings import spoken

SUBJECTS = tuple(
    subject.strip()
    for subject in """
    animal, mammal, bird, fish, reptile, amphibian, insect, butterfly, beetle, spider,
    sea creature, seashell, dog, cat, horse, farm animal, pet, monkey, dinosaur,
    plant, flower, tree, leaf, weed, cactus, mushroom, seed, crop, plant disease,
    food, fruit, vegetable, dish, dessert, bread, drink, spice, grocery, product,
    vehicle, car, truck, motorcycle, bicycle, aircraft, ship, train,
    traffic sign, sign, symbol, logo, flag, letter, digit, icon, document, chart,
    clothing, shoe, bag, jewellery, watch, fabric, texture, pattern, material,
    furniture, household object, kitchen utensil, appliance, tool, machine part,
    electronic device, electronic component, musical instrument, toy, weapon, coin,
    playing card, waste, rock, mineral, fossil, wood, defect,
    building, landmark, room, place, landscape, weather, cloud, satellite image,
    galaxy, person, sport, activity, gesture, facial expression, cartoon character,
    painting, drawing, sculpture, cell, microorganism, medical scan, skin condition
    """.split(",")  # noqa: SIM905
)
_NEAREST = 5
_WORDING = "this is a photo of {}."


def guess_subject(
    names: Sequence[str],
    encode: Callable[[Sequence[str]], Float[np.ndarray, "text joint"]],
) -> str:
    """The subject nearest to the names. Empty unless it is near to half of them."""
    texts = [_WORDING.format(x) for x in (*SUBJECTS, *map(spoken, names))]
    subjects, own = np.split(encode(texts), [len(SUBJECTS)])
    cosines = own @ subjects.T
    best = cosines.mean(axis=0).argmax()
    ranks = (cosines > cosines[:, best, None]).sum(axis=1)
    return SUBJECTS[best] if np.mean(ranks < _NEAREST) >= 0.5 else ""
