"""How long to wait after a failed request."""

import asyncio
import random

FIRST_SECONDS = 0.1
LONGEST_SECONDS = 3.0


async def back_off(failures: int, retry_after: float = 0) -> None:
    """Doubles with each failure in a row, and is never shorter than the server asked for."""
    delay = min(FIRST_SECONDS * 2 ** min(failures, 16), LONGEST_SECONDS)
    await asyncio.sleep(max(retry_after, delay * random.uniform(0.7, 1)))
