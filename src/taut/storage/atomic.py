"""Writing a file so that it is either whole or untouched."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FileName = str | os.PathLike[str]


@contextmanager
def atomic_write(file: FileName, protect: Iterable[FileName] = ()) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes replace `file` if the block succeeds. It may not be one of `protect`."""
    if os.path.exists(file):
        if any(os.path.exists(source) and os.path.samefile(source, file) for source in protect):
            raise ValueError(f"{os.fspath(file)!r} is an input, and writing there would destroy it.")
        if not os.path.isfile(file):  # a pipe or a device must be written to, not replaced
            with open(file, "wb") as stream:
                yield stream
            return
    target = Path(file).resolve()  # through a link, so that the link stays
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            raise OSError(error.errno, error.strerror, os.fspath(file)) from None
        raise
    finally:
        if draft.exists():
            draft.unlink()
