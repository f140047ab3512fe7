"""Logins, single sign-on, and who may change policy. docs/admins.md explains them."""

import re
from datetime import timedelta
from ipaddress import ip_network

from dashboard.settings.environment import comma_separated, text
from scheduler_core.errors import BadInput

LOGIN_URL = LOGOUT_REDIRECT_URL = "/login/"
LOGIN_REDIRECT_URL = "/"

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

# By name and address together, so that a stranger's guesses cannot lock an admin out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_CLIENT_IP_CALLABLE = "dashboard.access.addresses.client_address"
AXES_LOCKOUT_CALLABLE = "dashboard.access.views.locked_out"
AXES_DISABLE_ACCESS_LOG = True  # The audit log has them.
AXES_VERBOSE = False

BERTH_TRUSTED_PROXIES = comma_separated("BERTH_TRUSTED_PROXIES")
for _network in BERTH_TRUSTED_PROXIES:
    try:
        ip_network(_network, strict=False)
    except ValueError:
        raise BadInput(f"BERTH_TRUSTED_PROXIES: {_network!r} is no address, nor a range such as 10.0.0.0/24.") from None


def _header(setting: str, example: str) -> str:
    if (name := text(setting)) and not re.fullmatch(r"[A-Za-z0-9-]+", name):
        raise BadInput(f"{setting} must be a header's name, such as {example}, not {name!r}.")
    return name


BERTH_SSO_HEADER = _header("BERTH_SSO_HEADER", "X-Forwarded-User")
if BERTH_SSO_HEADER:
    if not BERTH_TRUSTED_PROXIES:
        raise BadInput("BERTH_SSO_HEADER needs BERTH_TRUSTED_PROXIES, the addresses from which to believe the header.")
    AUTHENTICATION_BACKENDS.insert(0, "dashboard.access.sso.ProxyBackend")

BERTH_SSO_GROUPS_HEADER = _header("BERTH_SSO_GROUPS_HEADER", "X-Forwarded-Groups")
if BERTH_SSO_GROUPS_HEADER and not BERTH_SSO_HEADER:
    raise BadInput("BERTH_SSO_GROUPS_HEADER needs BERTH_SSO_HEADER, the header that names the user.")

DATA_UPLOAD_MAX_NUMBER_FIELDS = 15_000  # The policy form, with the most profiles that a policy may have.

BERTH_POLICY_FILE = text("BERTH_POLICY_FILE")

BERTH_NODE_POOL: dict[str, str] = {}
for _label in comma_separated("BERTH_NODE_POOL"):
    if not (_parts := re.fullmatch(r"([\w./-]+)=([\w.-]*)", _label)) or _parts[1] in BERTH_NODE_POOL:
        raise BadInput(f"BERTH_NODE_POOL must name each node label once, as in pool=berth,tier=batch: see {_label!r}.")
    BERTH_NODE_POOL[_parts[1]] = _parts[2]
