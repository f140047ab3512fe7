"""Names for the arrays that hold one value for each node."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Column = NDArray[np.int64]
Reals = NDArray[np.float64]
Rows = NDArray[np.intp]

Element = TypeVar("Element", bound=np.generic)


def grown(array: NDArray[Element], size: int, fill: int = 0) -> NDArray[Element]:
    return np.concatenate([array, np.full(size - len(array), fill, array.dtype)])
