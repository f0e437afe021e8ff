"""How well a run did, in sentences that need no knowledge of the field."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from hrt_jax.errors import listing
from hrt_jax.evaluation.metrics import TITLES

Results = Mapping[str, Any]

_MEANINGS = {
    "zsl_top1": "% right among the classes without photos alone",
    "gzsl_unseen": "% right on classes without photos, among all",
    "gzsl_seen": "% right on classes with photos, among all",
    "gzsl_h": "U and S in one figure, near the lower",
    "ausuc": "U and S over every head start; 100 is best",
    "calibration_error": "by how many points its probabilities are off",
    "retrieval_map_50": "% right of a search's first few results",
    "retrieval_map_100": "the same, for twice as many results",
    "gamma": "the head start of classes without photos",
}
_KINDS = {"seen": "with photos", "unseen": "without photos"}
_FEW_CLASSES = 10


def plain_summary(results: Results) -> list[str]:
    """Empty for results that were not scored, or by an earlier release."""
    if "seen_test_images" not in results:
        return []
    accuracies = [x for kind in _KINDS for x in _accuracy(results, kind)]
    folder = _folder(results) if "folder" in results else ()
    return [*warnings_of(results), *accuracies, *_coverage(results), *folder]


def warnings_of(results: Results) -> Iterator[str]:
    """Why these figures are not those of new images, taken one at a time."""
    if results.get("adapted"):
        yield (
            "These figures are adapted: the classes first moved towards these very "
            "images, without their labels. Compare them only with adapted figures."
        )
    if results["scored_on"] == "training":
        yield (
            "These figures are on training photos: it has learned from every one of "
            "them. Expect it to do worse on new photos."
        )
    if results["scored_on"] == "validation":
        yield (
            "These figures are of a trial, in which the photos of some classes were "
            "held back, so that they stand in for classes without photos."
        )


def figures_of(results: Results) -> Iterator[tuple[str, str, str]]:
    """The key of each figure to show, its title, and what it means."""
    left_out = {"gamma"} if results.get("unseen_classes") == 0 else set()
    if "folder" in results:
        left_out.add("train_images_per_second")
    for key, title in TITLES.items():
        if key in results and key not in left_out:
            yield key, title, _MEANINGS.get(key, "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("es" if noun.endswith("s") else "s") * (count != 1)


def percent(figure: float, decimals: int = 0) -> str:
    """Rounding must not turn `nearly always` into `always`, or `seldom` to `never`."""
    step = 10.0**-decimals
    figure = figure if figure in (0, 100) else min(max(figure, step), 100 - step)
    return f"{figure:.{decimals}f}%"


def _likely(interval: list[float]) -> str:
    return f"likely {math.floor(interval[0])}% to {math.ceil(interval[1])}%"


def _accuracy(results: Results, kind: str) -> Iterator[str]:
    tested = results[f"{kind}_test_classes"]
    if not (total := tested + len(results[f"untested_{kind}_classes"])):
        return
    if not tested:
        said = f"No image tested the {counted(total, 'class')} {_KINDS[kind]}."
        if kind == "unseen" and total > 1 and "zsl_top1_interval" in results:
            said += (
                f" Trials on the others suggest {percent(results['zsl_top1_estimate'])}"
                f" ({_likely(results['zsl_top1_interval'])}) when it chooses among "
                "these alone, and less among all classes."
            )
        yield said
        return
    said = (
        f"On classes {_KINDS[kind]}, it is right {percent(results[f'gzsl_{kind}'])} of "
        f"the time ({_likely(results[f'gzsl_{kind}_interval'])}), judging by "
        f"{counted(results[f'{kind}_test_images'], 'image')} of "
        f"{f'{tested:,} of the ' * (tested < total)}{counted(total, 'class')}."
    )
    if kind == "unseen":
        if total > 1 and results["zsl_top1"] != results["gzsl_unseen"]:
            said += f" Choosing among those alone: {percent(results['zsl_top1'])}."
        if tested < _FEW_CLASSES:
            said += " So few classes say little about others that you may add."
    yield said


def _coverage(results: Results) -> Iterator[str]:
    if not any(results[f"{kind}_test_images"] for kind in _KINDS):
        return
    yield (
        "Each class counts the same. A likely range holds the true figure about 9 "
        "times in 10, for images like these."
    )
    if untested := [x for kind in _KINDS for x in results[f"untested_{kind}_classes"]]:
        never = "Not tested by this folder" if "folder" in results else "Never tested"
        yield f"{never}: {listing(untested)}."
    else:
        yield "Every class was tested."


def _folder(results: Results) -> Iterator[str]:
    if (learned := results["learned_images"]) is None:
        yield "This run has no record of its training photos. Any here flatter it."
    elif learned and results["scored_on"] != "training":
        yield f"The figures leave out {counted(learned, 'photo')} that it learned from."
    if unreadable := results["unreadable_images"]:
        yield f"{counted(unreadable, 'image')} could not be read."
    if names := results["stranger_classes"]:
        count, flagged = results["stranger_images"], results["strangers_flagged"]
        yield (
            f"The run has no class {listing(names)}, so the figures leave out "
            f"{counted(count, 'image')} of strangers. "
            + (
                'It cannot say "none of these".'
                if flagged is None
                else f'It said "probably none of these" of {flagged:,} of them.'
            )
        )
    if (flagged := results["known_flagged"]) is not None and (names or flagged):
        count = sum(results[f"{kind}_test_images"] for kind in _KINDS)
        yield (
            f'It wrongly said "probably none of these" of {flagged:,} of the '
            f"{counted(count, 'image')} of its own classes."
        )
