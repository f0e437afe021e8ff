"""A plain list of class names, in place of a table."""

import re
from pathlib import Path

from hrt_jax.io.progress import note
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import cell_text
from hrt_jax.semantics.tables.lines import HEAD, Line

_SURE_TITLES = {"class", "classes", "classname", "classnames"}
_TITLES = _SURE_TITLES | {"name", "names", "commonname", "label", "labels"}
_TITLES |= {"category", "categories", "species", "breed"}
_NO_NAME = re.compile(r"# |```|sep=")  # A comment, a Markdown fence, Excel's hint.


def is_title(text: str) -> bool:
    """Whether it is a usual title for a column of class names."""
    return name_key(text) in _TITLES


def is_list(lines: list[Line], *, commas_are_text: bool = False) -> bool:
    """Whether most lines are one name, and any others a name with a comma in it."""
    wide = [line for line in lines if line.filled > 1]
    has_header = any(
        x.names("description") or any(map(x.names, _TITLES)) for x in wide[:HEAD]
    )
    is_grid = wide and len({len(line.cells) for line in lines}) == 1
    is_narrow = not is_grid and 2 * len(wide) < len(lines)
    return bool(lines) and not has_header and (is_narrow or commas_are_text)


def listed_names(path: Path, lines: list[Line], delimiter: str) -> list[Line]:
    """A row of one cell for each name, without any header and what is above it."""
    joint = ", " if delimiter == "," else " "
    texts = {x: joint.join(filter(None, map(cell_text, cells))) for x, cells in lines}
    rows = [Line(x, [text]) for x, text in texts.items() if not _NO_NAME.match(text)]
    for index, row in enumerate(rows[:5]):
        if name_key(texts[row.number]) in (_SURE_TITLES if index else _TITLES):
            if index:
                note(f"{path.name}: skipping what stands above row {row.number}")
            return rows[index + 1 :]
    return rows
