"""From an image to the square of pixels that a backbone sees."""

import contextlib
import dataclasses
import stat
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image, UnidentifiedImageError

from hrt_jax.backbones import image_repairs as repairs
from hrt_jax.backbones.pictures import Picture, image_of_array, is_in_memory

MAX_BYTES = 1 << 30
MAX_PIXELS = 250_000_000  # Phones reach 200 million.
MAX_ASPECT = 100
THUMBNAIL_SIDE = 16
_LARGE_JPEG = 2_000_000
# Never EPS, for which Pillow runs a program.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = [_TURNS[orientation] for orientation in (5, 6, 7, 8)]
# Pillow decodes a caller's image on first use, and two networks may ask at once.
_DECODING = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The shorter side goes to `size` and a square is cropped, or both sides do."""

    size: int
    interpolation: str
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    crop: bool = True


def load_pixels(
    picture: Picture, preprocessing: Preprocessing, *, augment_seed: int | None = None
) -> UInt8[np.ndarray, "size size 3"]:
    """The centre crop or, given a seed, a random crop in mirror image."""
    size = preprocessing.size
    image = load_upright(picture, size)
    # Sides and offsets are rounded as in torchvision, which the papers' authors used.
    width, height = (size * side // min(image.size) for side in image.size)
    if not preprocessing.crop:
        width = height = size
    resampling = Image.Resampling[preprocessing.interpolation.upper()]
    pixels = np.asarray(image.resize((width, height), resampling))
    spare = np.array([height - size, width - size])
    if augment_seed is None:
        top, left = np.round(spare / 2).astype(int)
    else:
        top, left = np.random.default_rng(augment_seed).integers(spare + 1)
        pixels = pixels[:, ::-1]
    return pixels[top : top + size, left : left + size]


def load_upright(picture: Picture, size: int) -> Image.Image:
    """A copy of the whole image in RGB, detailed enough to be shown at `size`."""
    if is_in_memory(picture):
        image = _from_memory(picture)
        return _turned(_to_rgb(image), image)
    with open_image(picture) as file:
        if _is_large_jpeg(file):
            file.draft(None, (2 * size, 2 * size))
        return _upright(picture, file)


def load_thumbnails(path: Path) -> list[UInt8[np.ndarray, "side side 3"]]:
    """The whole image in YCbCr, as it is stored and, if its EXIF turns it, upright.

    Some programs drop that tag from a copy, and others turn its pixels.
    """
    with open_image(path) as file:
        # A reduced JPEG is rounded up to whole pixels, and the box says by how much.
        reduced = file.draft(None, (4 * THUMBNAIL_SIDE,) * 2)
        box, sides = reduced and reduced[1], (THUMBNAIL_SIDE,) * 2
        small = _to_rgb(file).resize(sides, Image.Resampling.BICUBIC, box, 8.0)
        turn = _turn_of(file)
    views = [small] if turn is None else [small, small.transpose(turn)]
    return [np.asarray(view.convert("YCbCr")) for view in views]


def square_of(picture: Picture, crop: bool) -> tuple[float, float, float, float]:
    """The backbone's crop: left, top, width and height, as fractions of the image."""
    if is_in_memory(picture):
        sides = load_upright(picture, 0).size
    else:
        with open_image(picture) as file:
            # Pillow gives a TIFF's size as it will be once it is turned.
            is_turned = file.format != "TIFF" and _turn_of(file) in _SIDEWAYS
            sides = file.size[::-1] if is_turned else file.size
    width, height = (min(sides) / side if crop else 1.0 for side in sides)
    return (1 - width) / 2, (1 - height) / 2, width, height


def decoding_of(path: Path) -> str:
    """The special decoding an image needs: `reduced`, `scaled`, `on white` or none."""
    with open_image(path) as file:
        if _is_large_jpeg(file):
            return "reduced"
        if file.mode.startswith("I;16"):
            return "scaled"
        return "on white" if file.has_transparency_data else ""


def fault_of(path: Path) -> str | None:
    """Why `load_pixels` would fail, or None. Much cheaper than loading the image."""
    try:
        with open_image(path) as file:
            file.draft(None, (1, 1))
            _upright(path, file)
    except Exception as error:  # Each decoder has its own kinds.
        return describe_fault(path, error)
    return None


def header_fault_of(path: Path) -> str | None:
    """As `fault_of`, for the faults that show without decoding the pixels."""
    try:
        with open_image(path):
            return None
    except Exception as error:
        return describe_fault(path, error)


def describe_fault(picture: Picture, error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "empty" if not picture.stat().st_size else "not in a known image format"
    if isinstance(error, Image.DecompressionBombError):
        return "too large for this program's PIL.Image.MAX_IMAGE_PIXELS"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


@contextlib.contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Opens an image lazily, and raises if its size or aspect ratio is over a limit."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("not a file")
    if status.st_size > MAX_BYTES:
        raise ValueError(f"above the limit of {MAX_BYTES >> 30} GiB")
    with _by_content(path) as file:
        _check_size(file)
        yield file


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"above the limit of {MAX_PIXELS // 10**6} megapixels")
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise ValueError(
            f"{image.width}x{image.height} pixels, and one side may be at most "
            f"{MAX_ASPECT} times the other"
        )


def _from_memory(picture: Picture) -> Image.Image:
    image = picture if isinstance(picture, Image.Image) else image_of_array(picture)
    _check_size(image)
    with _DECODING:
        try:
            image.load()
        except (AssertionError, AttributeError) as error:  # By Pillow's version.
            raise ValueError("its file was closed before it was loaded") from error
        image.getexif()
    return image


def _by_content(path: Path) -> Image.Image:
    """Opens an image without Pillow's pixel limit, which large phone photos exceed."""
    with path.open("rb") as file:
        start = file.read(16)
    Image.init()
    for name in _FORMATS:
        read_header, accepts = Image.OPEN[name]
        if accepts and accepts(start) is True:
            with contextlib.suppress(SyntaxError):  # Pillow's word for a bad header.
                return read_header(_repaired(name, path), str(path))
    if start[4:8] == b"ftyp":
        import pi_heif  # Its plugin is not registered, as that would change Pillow.

        with contextlib.suppress(SyntaxError):
            return pi_heif.HeifImageFile(str(path))
    raise UnidentifiedImageError


def _repaired(format_name: str, path: Path) -> Any:
    """What Pillow is to read: the path, or the file's content without its flaw."""
    if format_name == "JPEG" and (content := repairs.unterminated_jpeg(path)):
        return repairs.terminated(content)
    if format_name == "PNG" and repairs.png_has_long_text(path):
        return repairs.png_without_texts(path)
    return str(path)


def _upright(path: Path, file: Image.Image) -> Image.Image:
    """Decodes an open image."""
    is_jpeg = file.format in ("JPEG", "MPO")
    content = repairs.unterminated_jpeg(path) if is_jpeg else None
    if content and not repairs.has_all_pixels(content):
        raise ValueError("the file is truncated, and lacks some of its pixels")
    file.load()  # Which turns a TIFF, and drops its tag.
    return _turned(_to_rgb(file), file)


def _turned(image: Image.Image, original: Image.Image) -> Image.Image:
    turn = _turn_of(original)
    return image if turn is None else image.transpose(turn)


def _turn_of(file: Image.Image) -> Image.Transpose | None:
    """By its EXIF. Pillow's `exif_transpose` fails on tags that it cannot write."""
    return _TURNS.get(file.getexif().get(ExifTags.Base.Orientation, 1))


def _is_large_jpeg(file: Image.Image) -> bool:
    """Whether decoding at reduced size, which is several times faster, is worth it."""
    return file.format in ("JPEG", "MPO") and file.width * file.height > _LARGE_JPEG


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise ValueError("its pixels have no fixed range: save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # Pillow would clip it to white.
        levels = np.asarray(image)
        # Sensors often fill only 8 or 12 of the bits.
        shift = next(x for x in (0, 4, 8) if int(levels.max()) >> x < 256)
        image = Image.fromarray((levels >> shift).astype(np.uint8))
    if image.has_transparency_data:  # What lies under clear pixels is arbitrary.
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
