"""A folder or zip of images in class folders, as one array."""

import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from os import PathLike, walk
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from taut.support.progress import task
from taut.support.types import Array

MAX_PIXELS = 2**31  # in all, after resizing: 500,000 images of 64 x 64
_DEFAULT_SIDE = 64
_SIZES_SAMPLED = 200
_FORMATS = "JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "PPM", "JPEG2000"
_UNREADABLE = ".heic", ".heif", ".dcm", ".jxl"  # images all the same, so never passed over as stray files
_BACKDROP = 128, 128, 128  # shows both dark and light drawings on a transparent ground

Opener = Callable[[str], IO[bytes]]


@dataclass(frozen=True, eq=False, repr=False)
class ImageSet:
    X: Array  # (n, height, width, 3) from 0 to 255: uint8, or float32 if an image has more than 8 bits
    paths: list[str]  # from the top of the folder or zip
    other_files: list[str]

    @property
    def y(self) -> Array:
        """The name of each image's class folder."""
        return classes_of(self.paths)


@cache
def _suffixes() -> set[str]:
    readable = {suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS}
    return readable.union(_UNREADABLE)


def is_image(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _suffixes()


def _visible(name: str) -> bool:
    return not any(part.startswith(".") or part in ("__MACOSX", "Thumbs.db") for part in name.split("/"))


def _walk(root: Path) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    for folder, inner, files in walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        above = {parent.resolve() for parent in (here, *here.parents)}  # a link to one of these is a loop
        inner[:] = [name for name in inner if _visible(name) and (here / name).resolve() not in above]
        yield from ((here / name).relative_to(root).as_posix() for name in files)


@contextmanager
def open_collection(source: str | PathLike[str]) -> Iterator[tuple[list[str], Opener]]:
    """The sorted names in a folder, a zip or a single image, and a function that opens one."""
    path = Path(source)
    if path.is_dir():
        yield sorted(filter(_visible, _walk(path))), lambda name: (path / name).open("rb")
    elif is_image(path.name):
        yield [path.name], lambda name: path.open("rb")
    else:
        try:
            archive = zipfile.ZipFile(path)
        except zipfile.BadZipFile:
            raise ValueError(f"{path} is not a folder, an image or a whole zip file.") from None
        with archive:
            members = {one.filename.replace("\\", "/").removeprefix("./"): one for one in archive.infolist()}
            names = sorted(name for name in members if _visible(name) and not name.endswith("/"))
            yield names, lambda name: archive.open(members[name])


@contextmanager
def _opened(opener: Opener, name: str) -> Iterator[Image.Image]:
    try:
        with opener(name) as stream, Image.open(stream, formats=_FORMATS) as image:
            yield image
    except Exception as error:  # decoders and zip members fail with many types
        cause = "it is empty or in no known format" if isinstance(error, UnidentifiedImageError) else error
        raise ValueError(f"Cannot read the image {name!r}: {cause}.") from None


def _pixels(image: Image.Image, size: tuple[int, int]) -> Array:
    height, width = size
    image.draft(None, (2 * max(size),) * 2)  # a large JPEG decodes at a fraction of its size
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":  # converting these to RGB would clip them
        deep = Image.fromarray(np.asarray(image, np.float32) / (1 if image.mode == "F" else 257))
        return np.asarray(deep.resize((width, height), Image.Resampling.BILINEAR))[..., None]
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, _BACKDROP), image.convert("RGBA"))
    return np.asarray(image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR))


def _usual_size(opener: Opener, names: list[str], longer_side: int | None) -> tuple[int, int]:
    sizes = []
    for name in names[:: max(len(names) // _SIZES_SAMPLED, 1)]:
        with _opened(opener, name) as image:
            sideways = image.getexif().get(274, 1) in (5, 6, 7, 8)  # the EXIF orientation
            sizes.append(image.size if sideways else image.size[::-1])
    median = np.median(sizes, axis=0)
    shrunk = median * (longer_side or min(_DEFAULT_SIDE, median.max())) / median.max()
    return max(round(shrunk[0]), 1), max(round(shrunk[1]), 1)


def read_images(source: str | PathLike[str], size: int | tuple[int, int] | None = None) -> ImageSet:
    """Read every image under `source` as RGB, stretched to one `size`.

    `size` is (height, width), or the longer side of the median shape: by default its own, up to 64.
    """
    if size is not None and (np.shape(size) not in ((), (2,)) or np.min(size) < 1):
        raise ValueError(f"size must be a positive number of pixels or (height, width), not {size!r}.")
    with open_collection(source) as (names, opener):
        paths = list(filter(is_image, names))
        if not paths:
            raise ValueError(f"{source} holds no images.")
        shape = size if isinstance(size, tuple | list) else _usual_size(opener, paths, size)
        if len(paths) * shape[0] * shape[1] > MAX_PIXELS:
            raise ValueError(
                f"{len(paths):,} images of {shape[0]} x {shape[1]} pass the limit of {MAX_PIXELS:,} pixels. "
                "Choose a smaller size."
            )
        X: Array = np.empty((len(paths), *shape, 3), np.uint8)
        with task("Reading images", len(paths)) as advance:
            for row, name in enumerate(paths):
                with _opened(opener, name) as image:
                    pixels = _pixels(image, shape)
                    if pixels.dtype != np.uint8 and not np.isfinite(pixels).all():
                        raise ValueError("it holds NaN or inf")
                X = X.astype(np.promote_types(X.dtype, pixels.dtype), copy=False)
                X[row] = pixels
                advance(1)
    return ImageSet(X, paths, [name for name in names if not is_image(name)])


def classes_of(paths: list[str]) -> Array:
    """Each path's first folder below those that all share."""
    folders = [path.split("/")[:-1] for path in paths]
    while all(folders) and len({parts[0] for parts in folders}) == 1:
        folders = [parts[1:] for parts in folders]
    if not any(folders):
        raise ValueError("The images are all in one folder. Put each class in a folder of its own.")
    owners = defaultdict(set)
    for path, parts in zip(paths, folders, strict=True):
        if not parts:
            raise ValueError(f"The image {path!r} is in no class folder.")
        for part in parts:
            owners[part].add(parts[0])
    for name, tops in owners.items():
        if len(tops) > 1:  # as in train/cat and test/cat
            first, second = sorted(tops)[:2]
            raise ValueError(
                f"A folder {name!r} occurs with both {first!r} and {second!r}, so it is unclear which level "
                "holds the classes. Give a folder that has only class folders in it."
            )
    return np.array([parts[0] for parts in folders])
