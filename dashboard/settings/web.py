"""Django's apps, middleware, templates and static files, and what a TLS proxy in front changes."""

from pathlib import Path
from urllib.parse import urlsplit

from dashboard.settings.environment import comma_separated, url

# templates/ and static/ lie inside the package in a wheel, and beside it in a checkout.
_package = Path(__file__).resolve().parent.parent
_assets = _package if (_package / "templates").is_dir() else _package.parent

INSTALLED_APPS = [
    "dashboard.admin.apps.BerthAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "channels",
    "scheduler_core",
    "dashboard",
    "dashboard.access",
]

MIDDLEWARE = [
    "dashboard.probes.answer_probes",
    "django.middleware.security.SecurityMiddleware",
    "dashboard.access.middleware.content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "dashboard.access.audit.remember_request",
    "dashboard.access.sso.ProxyLoginMiddleware",
    "dashboard.access.middleware.OneLoginMiddleware",
    "dashboard.access.scopes.ScopeMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "dashboard.urls"
ASGI_APPLICATION = "dashboard.asgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "dashboard.access.scopes.template_context",
            ],
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True  # So there is no collectstatic step, and nothing to write at start-up.

TIME_ZONE = "UTC"
USE_I18N = False

# The address that people type, such as https://berth.example.com.
BERTH_URL = url("BERTH_URL", "http", "https")
_public = urlsplit(BERTH_URL)

# dashboard.access.hosts also accepts every IP address.
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *comma_separated("BERTH_ALLOWED_HOSTS")]
if _public.hostname:
    ALLOWED_HOSTS.append(_public.hostname)
    CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
if _public.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
