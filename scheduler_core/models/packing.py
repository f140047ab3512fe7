"""The stored form of evidence and rosters: MessagePack, compressed with Zstandard."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec
import zstandard

T = TypeVar("T")

FAST = -1  # Zstandard's levels below 1 skip entropy coding, which costs much and gains little here.


def pack_all(values: Sequence[object]) -> list[bytes]:
    """One call compresses them all. Each call hands the GIL to the loop, and getting it back takes milliseconds."""
    if not values:
        return []
    encoded = [msgspec.msgpack.encode(value) for value in values]
    frames = zstandard.ZstdCompressor(level=FAST).multi_compress_to_buffer(encoded)  # type: ignore[arg-type]
    return [frames[index].tobytes() for index in range(len(encoded))]


def unpack(packed: bytes | memoryview, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zstandard.decompress(packed), type=kind)
