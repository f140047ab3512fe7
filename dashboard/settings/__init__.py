"""Every setting comes from the environment. docs/operations.md lists them."""

from dashboard.settings.access import *  # noqa: F403
from dashboard.settings.logs import LOGGING as LOGGING
from dashboard.settings.services import *  # noqa: F403
from dashboard.settings.web import *  # noqa: F403
