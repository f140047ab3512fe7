"""The arrays that hold one value for each node."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Column = NDArray[np.int64]
Reals = NDArray[np.float64]
Rows = NDArray[np.intp]

Element = TypeVar("Element", bound=np.generic)


def grown(array: NDArray[Element], size: int, fill: int = 0) -> NDArray[Element]:
    return np.concatenate([array, np.full(size - len(array), fill, array.dtype)])


def any_node(nodes: Mask) -> bool:
    """Five times quicker than NumPy's `any` or `count_nonzero`, which every rule of every cycle would call."""
    return 1 in nodes.tobytes()


def at_rows(column: NDArray[Element], rows: Rows) -> NDArray[Element]:
    """For one or more rows in order. Where they leave no gap, as when every node fits, the result is a live view."""
    return column[: len(rows)] if rows.item(-1) == len(rows) - 1 else column.take(rows)


def lowest(values: NDArray[Any], count: int) -> Rows:
    """The positions of the `count` lowest of more values than that, ending with the highest of them.

    A whole sort is many times quicker than `partition` where many values are equal, as they are among like nodes.
    """
    cutoff = np.sort(values)[count - 1]
    below, level = (values < cutoff).nonzero()[0], (values == cutoff).nonzero()[0]
    return np.concatenate((below, level[: count - len(below)]))
