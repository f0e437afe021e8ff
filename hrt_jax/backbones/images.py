"""From an image file to the square of pixels that a backbone sees."""

import contextlib
import dataclasses
import stat
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

MAX_BYTES = 1 << 30
MAX_PIXELS = 250_000_000  # Phones reach 200 million.
MAX_ASPECT = 100
THUMBNAIL_SIDE = 16
_LARGE_JPEG = 2_000_000
# Never EPS, for which Pillow runs a program.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The shorter side goes to `size` and a square is cropped, or both sides do."""

    size: int
    interpolation: str
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    crop: bool = True


def load_pixels(
    path: Path, preprocessing: Preprocessing, *, augment_seed: int | None = None
) -> UInt8[np.ndarray, "size size 3"]:
    """The centre crop or, given a seed, a random crop in mirror image."""
    size = preprocessing.size
    image = load_upright(path, size)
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


def load_upright(path: Path, size: int) -> Image.Image:
    """The whole image in RGB, detailed enough to be shown at `size`."""
    with open_image(path) as file:
        if _is_large_jpeg(file):
            file.draft(None, (2 * size, 2 * size))
        return _to_rgb(ImageOps.exif_transpose(file))


def load_thumbnails(path: Path) -> list[UInt8[np.ndarray, "side side 3"]]:
    """The whole image in YCbCr, as it is stored and, if its EXIF turns it, upright.

    Some programs drop that tag from a copy, and others turn its pixels.
    """
    with open_image(path) as file:
        # A reduced JPEG is rounded up to whole pixels, and the box says by how much.
        reduced = file.draft(None, (4 * THUMBNAIL_SIDE,) * 2)
        box, sides = reduced and reduced[1], (THUMBNAIL_SIDE,) * 2
        small = _to_rgb(file).resize(sides, Image.Resampling.BICUBIC, box, 8.0)
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
    views = [small := Image.fromarray(np.asarray(small))]
    if orientation != 1:
        small.getexif()[ExifTags.Base.Orientation] = orientation
        views.append(ImageOps.exif_transpose(small))
    return [np.asarray(view.convert("YCbCr")) for view in views]


def square_of(path: Path, crop: bool) -> tuple[float, float, float, float]:
    """The backbone's crop: left, top, width and height, as fractions of the image."""
    with open_image(path) as file:
        is_turned = file.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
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
            _to_rgb(ImageOps.exif_transpose(file))
    except Exception as error:  # Each decoder has its own kinds.
        return describe_fault(path, error)
    return None


def describe_fault(path: Path, error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "empty" if not path.stat().st_size else "not in a known image format"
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
        if file.width * file.height > MAX_PIXELS:
            raise ValueError(f"above the limit of {MAX_PIXELS // 10**6} megapixels")
        if max(file.size) > MAX_ASPECT * min(file.size):
            raise ValueError(
                f"{file.width}x{file.height} pixels, and one side may be at most "
                f"{MAX_ASPECT} times the other"
            )
        yield file


def _by_content(path: Path) -> Image.Image:
    """Opens an image without Pillow's pixel limit, which large phone photos exceed."""
    with path.open("rb") as file:
        start = file.read(16)
    Image.init()
    for name in _FORMATS:
        read_header, accepts = Image.OPEN[name]
        if accepts and accepts(start) is True:
            with contextlib.suppress(SyntaxError):  # Pillow's word for a bad header.
                return read_header(str(path), str(path))  # type: ignore[arg-type]
    raise UnidentifiedImageError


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
