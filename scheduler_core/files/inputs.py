"""The bytes behind the paths that a user names: files, folders, and `-` for standard input."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from scheduler_core.errors import BadInput
from scheduler_core.files.limits import MAX_BYTES, TOO_LARGE

STANDARD_INPUT = "-"
SUFFIXES = (".json", ".yaml", ".yml")


def read_inputs(paths: Iterable[str | Path]) -> Iterator[tuple[bytes, str]]:
    """Each file's bytes and its name. The limit on size holds for all of them together."""
    room = MAX_BYTES
    for path in paths:
        source = str(path)
        try:
            for file in [None] if source == STANDARD_INPUT else _files(Path(path)):
                source = str(file or "standard input")
                data = _read_file(file, room) if file else _read_stream(sys.stdin.buffer, room)
                if data is None:
                    raise BadInput(f"{source}: {TOO_LARGE}")
                room -= len(data)
                yield data, source
        except OSError as error:
            raise BadInput(f"{source}: {error.strerror}") from None


def _files(path: Path) -> list[Path]:
    """A folder from `kubectl cluster-info dump` also holds logs, and one from a Mac holds hidden twins."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise BadInput(f"{path}: this folder holds no .json or .yaml file")
    return files


def _read_file(file: Path, room: int) -> bytes | None:
    if file.is_file():
        return file.read_bytes() if file.stat().st_size <= room else None
    with file.open("rb") as pipe:
        return _read_stream(pipe, room)


def _read_stream(stream: BinaryIO, room: int) -> bytes | None:
    chunks = []
    while room >= 0 and (chunk := stream.read(1 << 24)):
        chunks.append(chunk)
        room -= len(chunk)
    return b"".join(chunks) if room >= 0 else None
