"""The model file: a zip of one JSON document and the arrays that it names."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from taut import __version__
from taut.storage.atomic import FileName, atomic_write
from taut.storage.values import UnknownTypeError, from_json, to_json

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2**31
MAX_MANIFEST_BYTES = 2**28

_MANIFEST = "taut-model.json"
_ZIP_SIGNATURE = b"PK\x03\x04"


class Saved(NamedTuple):
    model: Any
    metadata: dict[str, Any]


def save(
    model: Any, file: FileName, metadata: Mapping[str, Any] | None = None, *, protect: Iterable[FileName] = ()
) -> None:
    """Write a solution or a fitted estimator to `file`, which may not be one of `protect`."""
    if isinstance(model, str | os.PathLike):
        raise ValueError("save takes the model first and then the file.")
    members: dict[str, bytes] = {}

    def store(data: bytes) -> str:
        members[name := f"data/{len(members)}"] = data
        return name

    manifest = {
        "version": FORMAT_VERSION,
        "written_by": f"taut {__version__}",
        "metadata": to_json(metadata or {}, store),
        "model": to_json(model, store),
    }
    members = {_MANIFEST: json.dumps(manifest).encode(), **members}
    _check_model(model)
    _check_size("The model", len(members[_MANIFEST]), sum(map(len, members.values())))
    with atomic_write(file, protect) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            # A ZipInfo has a fixed date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), data, _compression(data), compresslevel=1)


def _compression(data: bytes) -> int:
    """Deflating takes thirty times as long as writing, and pays only for a large array of mostly zeros."""
    pays = len(data) > 2**22 and 10 * np.count_nonzero(np.frombuffer(data, np.uint8)) < len(data)
    return zipfile.ZIP_DEFLATED if pays else zipfile.ZIP_STORED


def load(file: FileName) -> Any:
    """The model that `save` wrote. Nothing in the file is run."""
    return read(file).model


def read(file: FileName) -> Saved:
    """The model in `file`, with the metadata that was saved beside it."""
    name = repr(os.fspath(file))
    with open(file, "rb") as stream:
        archive = _open(stream, name)
        members = {member.filename: member for member in archive.infolist()}
        _check_size(name, members[_MANIFEST].file_size, sum(member.file_size for member in members.values()))

        def fetch(member_name: str) -> bytes:
            member = members.pop(member_name)  # once only, or the limit on size would not hold
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("unknown compression")
            with archive.open(member) as data:
                return data.read(member.file_size + 1)

        with _naming_damage(name):
            manifest = json.loads(fetch(_MANIFEST))
            if not manifest["version"] > FORMAT_VERSION:
                _check_model(model := from_json(manifest["model"], fetch))
                return Saved(model, {**from_json(manifest["metadata"], fetch)})
    raise ValueError(
        f"{name} has format version {manifest['version']}, but this taut reads up to {FORMAT_VERSION}. "
        "Upgrade to a newer taut."
    )


def _open(stream: BinaryIO, name: str) -> zipfile.ZipFile:
    if stream.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE:
        with _naming_damage(name):
            archive = zipfile.ZipFile(stream)
        if _MANIFEST in archive.namelist():
            return archive
    raise ValueError(f"{name} is not a taut model file.")


def _check_model(model: Any) -> None:
    if not hasattr(model, "predict") and not hasattr(model, "fit"):
        raise ValueError(f"A {type(model).__name__} is not a model.")


def _check_size(subject: str, manifest: int, total: int) -> None:
    for size, limit, what in (total, MAX_UNPACKED_BYTES, "data"), (manifest, MAX_MANIFEST_BYTES, "JSON"):
        if size > limit:
            raise ValueError(f"{subject} unpacks to {size:,} bytes of {what}; the limit is {limit:,}.")


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except UnknownTypeError as error:
        raise ValueError(f"{name} holds a {str(error)[:60]!r}, which may need a newer taut.") from None
    except ImportError:
        raise
    except Exception as error:  # zipfile, JSON, NumPy and skops each have their own ways to fail
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise ValueError(f"{name} is damaged or incomplete ({cause:.200}).") from error
