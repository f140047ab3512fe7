"""The web process."""

import asyncio
import gc
import socket
import warnings

import uvicorn

GRACE_SECONDS = 2
TICK_SECONDS = 0.5


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """A tick renews the Date header and looks for a signal. uvicorn's ten a second are most of an idle server."""
        while not await self.on_tick(0):
            await asyncio.sleep(TICK_SECONDS)


def serve(listener: socket.socket) -> None:
    """Serves the pages until SIGTERM or SIGINT."""
    from dashboard.asgi import application

    # WhiteNoise reads its files synchronously. They are small, and Django would say so for each.
    warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")
    config = uvicorn.Config(
        application,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,  # dashboard.access decides which proxies to believe, by their own address.
        ws_max_size=1024,  # Browsers send nothing.
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    gc.freeze()
    _Server(config).run([listener])
