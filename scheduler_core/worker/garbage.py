"""How a worker sets Python's garbage collector, whose every pause is a pause of the scheduling loop."""

import gc

# The cache is large and makes few cycles of references. At Python's default of 700, a burst walks it over and over.
# The other two keep each automatic collection to some thousands of objects, and leave the cache to the sweep.
THRESHOLDS = 5000, 0, 8000
# Python collects when the number of objects grows. In a steady cluster it does not, and errors' cycles would pile up.
SWEEP_SECONDS = 120


def tune_garbage_collector() -> None:
    """What exists by now is mostly modules, which later collections need not walk."""
    gc.freeze()
    gc.set_threshold(*THRESHOLDS)
    gc.enable()
