"""The ASGI application: pages, websockets, and the task that tells them of changes."""

import django
from channels.routing import ProtocolTypeRouter

django.setup(set_prefix=False)  # The imports below need the models.

from dashboard.access.hosts import AnyAddressHandler  # noqa: E402
from dashboard.consumers import websocket_application  # noqa: E402
from dashboard.lifespan import lifespan  # noqa: E402

application = ProtocolTypeRouter(
    {"http": AnyAddressHandler(), "websocket": websocket_application, "lifespan": lifespan}
)
