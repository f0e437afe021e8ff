"""Opens image files that every viewer shows, and that Pillow alone would refuse."""

import io
import struct
from pathlib import Path

from PIL import Image, ImageChops, JpegImagePlugin

_END, _SCAN = b"\xff\xd9", b"\xff\xda"  # JPEG's markers.
_PNG_TEXTS = (b"zTXt", b"iTXt", b"tEXt")


def unterminated_jpeg(path: Path) -> bytes | None:
    """The file's content if it lacks the end marker, as from some camera traps."""
    with path.open("rb") as file:
        file.seek(-len(_END), io.SEEK_END)
        if file.read() == _END:
            return None
    content = path.read_bytes()
    return content if content.rfind(_END) < content.rfind(_SCAN) else None


def terminated(content: bytes) -> io.BytesIO:
    return io.BytesIO(content + _END)


def has_all_pixels(content: bytes) -> bool:
    """Whether an unterminated JPEG decodes alike, whatever follows its last byte."""

    def decoded(filling: bytes) -> Image.Image:
        image = JpegImagePlugin.JpegImageFile(terminated(content + 64 * filling))
        if not image.info.get("progressive"):  # Whose later scans a draft would skip.
            image.draft(None, (1, 1))
        return image.convert("RGB")

    first, *others = map(decoded, (b"\0", b"\xfe", b"\xa5"))
    return not any(ImageChops.difference(first, x).getbbox() for x in others)


def png_without_texts(path: Path) -> io.BytesIO:
    """An editor's history can be megabytes of text, which is above Pillow's limit."""
    content = path.read_bytes()
    kept, start = [content[:8]], 8
    while start + 8 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, start)
        if kind not in _PNG_TEXTS:
            kept.append(content[start : start + size + 12])
        start += size + 12
    return io.BytesIO(b"".join(kept))


def png_has_long_text(path: Path, limit: int = 1024) -> bool:
    """Whether a chunk of text is so long that it may unpack to over a megabyte."""
    with path.open("rb") as file:
        file.seek(8)
        while len(head := file.read(8)) == 8:
            size, kind = struct.unpack(">I4s", head)
            if kind in _PNG_TEXTS and size > limit:
                return True
            file.seek(size + 4, io.SEEK_CUR)
    return False
