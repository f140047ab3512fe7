"""The web process."""

import gc
import socket
import warnings

import uvicorn

GRACE_SECONDS = 2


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
    uvicorn.Server(config).run([listener])
