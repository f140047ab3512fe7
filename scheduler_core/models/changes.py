"""Notifications that tell open pages to read the database again. They carry no data, so a lost one loses nothing."""

import asyncio

from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from django.conf import settings
from django.db import models, transaction

PAGES_GROUP = "pages"
CHANGED = {"type": "changed"}
HINT_TIMEOUT_SECONDS = 2


class ChangeCounter(models.Model):
    """One row. Where there is no Redis to carry notifications, the web process follows it."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    count = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.count} changes"

    @classmethod
    def read(cls) -> int:
        return cls.objects.values_list("count", flat=True).first() or 0

    @classmethod
    def bump(cls) -> None:
        if not cls.objects.update(count=models.F("count") + 1):
            cls.objects.get_or_create(id=1, defaults={"count": 1})


async def notify_pages(group: str = PAGES_GROUP) -> str:
    """Sends a notification through Redis. Returns the error's text, or nothing if it was sent."""
    from redis import RedisError

    try:
        await asyncio.wait_for(get_channel_layer().group_send(group, CHANGED), HINT_TIMEOUT_SECONDS)
    except (RedisError, OSError) as error:
        return str(error) or "Redis does not answer."
    return ""


def announce_change() -> None:
    """Call this after or inside the transaction that made the change. It raises nothing if the broker is down."""
    if settings.REDIS_URL:
        transaction.on_commit(async_to_sync(notify_pages))
    else:
        ChangeCounter.bump()
