"""The ASGI application: pages, websockets, and the task that tells them of changes."""

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

pages = get_asgi_application()  # This sets Django up, which the imports below need.

from dashboard.consumers import websocket_application  # noqa: E402
from dashboard.lifespan import lifespan  # noqa: E402

application = ProtocolTypeRouter({"http": pages, "websocket": websocket_application, "lifespan": lifespan})
