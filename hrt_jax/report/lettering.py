"""Writes text of any script on a picture, with the fonts that the machine has."""

import contextlib
import functools
import itertools
import unicodedata

from PIL import ImageDraw, ImageFont


def write_text(
    pen: ImageDraw.ImageDraw, place: tuple[int, int], text: str, size: int, colour: str
) -> None:
    """Draws `text`. A character that no font has appears as an escape: `\\u9ce5`."""
    characters = unicodedata.normalize("NFC", text)
    legible = "".join(x if _font_with(x) else ascii(x)[1:-1] for x in characters)
    left, baseline = float(place[0]), place[1] + size
    for path, run in itertools.groupby(legible, _font_with):
        font, part = ImageFont.truetype(str(path), size), "".join(run)
        pen.text((left, baseline), part, colour, font, anchor="ls")
        left += font.getlength(part)


@functools.cache
def _font_with(character: str) -> str | None:
    from matplotlib.ft2font import FT2Font  # Slow to import.

    if unicodedata.category(character) in ("Cc", "Cs"):
        return None
    for path in _fonts():
        with contextlib.suppress(OSError, RuntimeError):  # The list may be stale.
            if FT2Font(path).get_char_index(ord(character)):
                return path
    return None


@functools.cache
def _fonts() -> list[str]:
    """Font paths: matplotlib's DejaVu Sans, then installed ones, regular first."""
    from matplotlib import font_manager, get_data_path

    # Its other fonts put symbols in letters' places, or a box in every place.
    installed = [
        (font.style != "normal", font.weight != 400, font.fname)
        for font in font_manager.fontManager.ttflist
        if not font.fname.startswith(get_data_path())
    ]
    own = f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf"
    return [own, *(path for *_, path in sorted(set(installed)))]
