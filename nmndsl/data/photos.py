"""Photo files: lookup by image id, EXIF orientation and conversion to RGB."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError

from nmndsl.data.image_ids import resolve_image_id
from nmndsl.errors import DataError
from nmndsl.files import PathLike

MAX_PIXELS = 128_000_000
MAX_SIDE = 1600
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")
_SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".heif"]
)


def open_photo(path: PathLike, max_side: int = MAX_SIDE) -> Image.Image:
    """Decode to upright RGB, composite on white, and downscale to at most `max_side` pixels."""
    size_error = DataError(f"{path}: larger than {MAX_PIXELS // 10**6} megapixels; shrink it")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise size_error
            # A JPEG then decodes at a fraction of its size, in a fraction of the time.
            scale = min(1, max_side / max(image.size))
            image.draft(None, (int(image.width * scale) or 1, int(image.height * scale) or 1))
            ImageOps.exif_transpose(image, in_place=True)
            photo = _convert_to_8_bit(image)
            photo.thumbnail((max_side, max_side))
            return _composite_on_white(photo)
    except Image.DecompressionBombError:
        raise size_error from None
    except UnidentifiedImageError:
        if _is_heic(Path(path)):
            raise DataError(f"{path}: HEIC cannot be read; export the photo as JPEG") from None
        raise DataError(f"{path}: not an image in any of {', '.join(_FORMATS)}") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged or cut short ({error})"
        raise DataError(f"{path}: {cause}") from None


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        return image.convert("I").point(lambda level: level / 257).convert("L")
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _composite_on_white(image: Image.Image) -> Image.Image:
    photo = Image.new("RGB", image.size, "white")
    photo.paste(image, mask=image if image.mode == "RGBA" else None)
    return photo


def hash_photo(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def _is_heic(file: Path) -> bool:
    return file.suffix.lower() in (".heic", ".heif")


class Photos(Mapping[str, Path]):
    """One photo, or those in a directory. An image id is a file's name without its suffix."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise DataError(f"{path}: no such file or directory")
        files = (
            sorted(filter(_is_photo, self.path.iterdir())) if self.path.is_dir() else [self.path]
        )
        if not files:
            raise DataError(f"{path}: there is no photo in this directory")
        self._files: dict[str, Path] = {}
        # An exported copy takes precedence over the HEIC file with the same stem.
        for file in sorted(files, key=_is_heic):
            other = self._files.setdefault(file.stem, file)
            if other is not file and not _is_heic(file):
                raise DataError(f"{path}: {other.name} and {file.name} have the same image id")

    def __getitem__(self, image_id: str) -> Path:
        return self._files[image_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def resolve_path(self, image_id: str | None) -> Path:
        """The photo with this id, or for None the only one."""
        return self[resolve_image_id(image_id, self, f"photos in {self.path}")]


def _is_photo(path: Path) -> bool:
    # macOS leaves a hidden `._name.jpg` beside each photo that it copies.
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
