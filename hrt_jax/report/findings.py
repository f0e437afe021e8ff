"""A blend's results in plain words: what each source gave, and what would help."""

from collections.abc import Iterator

from hrt_jax.report.summary import Results, percent

_FEW_CLASSES = 20
_TITLES = {"attention": "attention for each attribute"}


def _source_title(source: str) -> str:
    return _TITLES.get(source, source)


def describe_blend(results: Results) -> dict[str, list[str]]:
    """Sentences by their heading. None for another model's results."""
    if "sources" not in results:
        return {}
    sections = {
        "What it knows the classes by": list(_sources(results)),
        "What would help most": list(_advice(results)),
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def _sources(results: Results) -> Iterator[str]:
    has_unseen = results["unseen_classes"] > 0
    figures = results.get("zsl_top1_by_source", {}) if has_unseen else {}
    unhelpful = results["unhelpful_sources"]
    for source in dict.fromkeys([*results["sources"], *unhelpful]):
        own = figures.get(source, {})
        if source == "photos":
            said = _photos(results)
        elif source in unhelpful:
            said = "little or no help, judging by the training photos"
        elif own.get("without") is not None and own["alone"] is not None:
            said = (
                f"alone, an estimated {percent(own['alone'])} right among the classes "
                f"without photos; without this source, {percent(own['without'])}"
            )
        else:
            said = "the only evidence of classes without photos" if own else "used"
        if source == "names" and source not in unhelpful and results.get("subject"):
            said += f'. They are worded as kinds of "{results["subject"]}"'
            said += " (model.blend.subject)"
        yield f"{_source_title(source).capitalize()}: {said}."
    if has_unseen and (name := results.get("image_text")):
        yield (
            f"{name} may have met the classes without photos in captions, so these "
            "figures are not strictly zero-shot."
        )


def _photos(results: Results) -> str:
    said = f"it learned from all {results['photos_learned']:,} photos"
    if (top1 := results.get("seen_top1_estimate")) is not None:
        said += f". In trials on their classes, {top1:.1f}% were recognised"
    return said


def _advice(results: Results) -> Iterator[str]:
    sources, unhelpful = results["sources"], results["unhelpful_sources"]
    if not results["seen_classes"]:
        yield "Photos of some classes, in images/CLASS/. They also give an estimate."
    if "photos" not in sources or not results["unseen_classes"]:
        return
    one_photo = results.get("one_photo_top1_estimate", 0)
    if one_photo > results.get("zsl_top1_estimate", 100) + 1:
        yield (
            "A photo of each class that has none. In the trials, one each raised the "
            f"share of right answers from {percent(results['zsl_top1_estimate'])} to "
            f"{percent(one_photo)}."
        )
    if "names" in unhelpful:
        yield "Names that a caption would use, such as common names."
    known = {*sources, *unhelpful}
    if not known & {"descriptions", "attributes"}:
        yield "A description of each class's looks, or columns of traits."
    if results["seen_classes"] < _FEW_CLASSES:
        yield "Photos of more classes, to learn how far each source can be trusted."
