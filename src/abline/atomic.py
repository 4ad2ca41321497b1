"""Writes a file completely or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from abline.errors import AblineError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write to, which takes the place of `path` only if the block succeeds."""
    given = Path(path).expanduser()
    target = Path(os.path.realpath(given))
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if given.exists() and not given.is_file():
            # A pipe or device cannot be swapped for a file.
            with given.open("wb") as file:
                yield file
            return
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AblineError(f"Cannot write {given}: {error.strerror or error}.") from error


def write_text(path: PathLike, text: str) -> None:
    """Writes UTF-8 text atomically."""
    with replacing(path) as file:
        file.write(text.encode())
