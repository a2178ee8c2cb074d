"""Files on the caller's machine."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device must be written to, not replaced. A folder is refused here.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    # `tempfile` would make it private, whatever the umask.
    partial = target.with_name(f".glac-{os.urandom(8).hex()}.part")
    try:
        with open(partial, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, partial)
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
