"""The bytes behind the paths that a user names: files, folders, and `-` for standard input."""

import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from scheduler_core.errors import BadInput
from scheduler_core.files.limits import MAX_BYTES, OUT_OF_MEMORY, TOO_LARGE

STANDARD_INPUT = "-"
SUFFIXES = (".json", ".yaml", ".yml")
_CHUNK = 32 << 20


class InputFile(NamedTuple):
    data: bytes
    source: str  # Its name in messages.
    in_folder: bool = False  # The user named its folder, so it need not hold Kubernetes objects.


def read_inputs(paths: Iterable[str | Path]) -> Iterator[InputFile]:
    """The limit on size holds for all the files together."""
    room = MAX_BYTES
    for path in paths:
        source = str(path)
        try:
            for file in [None] if source == STANDARD_INPUT else _files(Path(path)):
                source = str(file or "standard input")
                data = _read_file(file, room) if file else _read_stream(sys.stdin.buffer, room)
                room -= len(data)
                yield InputFile(data, source, in_folder=file not in (None, Path(path)))
        except OSError as error:
            raise BadInput(f"{source}: {error.strerror}") from None
        except ValueError as error:
            raise BadInput(f"{source}: {error}") from None
        except MemoryError:
            raise BadInput(f"{source}: {OUT_OF_MEMORY}") from None


def _files(path: Path) -> list[Path]:
    """Leaves out the logs that `kubectl cluster-info dump` writes, and hidden files such as macOS's `._nodes.json`."""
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


def _read_file(file: Path, room: int) -> bytes:
    if not file.is_file():
        with file.open("rb") as pipe:
            return _read_stream(pipe, room)
    if file.stat().st_size > room:
        raise ValueError(TOO_LARGE)
    return file.read_bytes()


def _read_stream(stream: BinaryIO, room: int) -> bytes:
    """A stream may never end, so one that cannot hold objects is refused before it fills the memory."""
    first = stream.read(_CHUNK)
    if len(first) == _CHUNK and b":" not in first:
        raise ValueError(f"this is not JSON or YAML: its first {_CHUNK >> 20} MiB hold no `key: value`")
    with io.BytesIO() as buffer:
        chunk = first
        while chunk:
            if buffer.tell() + len(chunk) > room:
                raise ValueError(TOO_LARGE)
            buffer.write(chunk)
            chunk = stream.read(_CHUNK)
        return buffer.getvalue()
