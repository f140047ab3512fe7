"""The routes. dashboard.probes answers /healthz and /readyz.

An operator who is limited to namespaces is refused every route that is neither `scoped` nor `personal`.
"""

from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import path, register_converter
from django.urls.converters import StringConverter

from dashboard.access.scopes import personal, scoped
from dashboard.access.views import LoginView
from dashboard.advice import views as advice
from dashboard.api.root import api_urls
from dashboard.views import (
    capacity,
    decisions,
    errors,
    nodes,
    overview,
    pods,
    queues,
    services,
    status_updates,
    tokens,
    workloads,
)


class NameConverter(StringConverter):
    regex = r"[^/\x00]{1,1000}"  # PostgreSQL raises on a NUL.


register_converter(NameConverter, "name")

urlpatterns = [
    path("", scoped(overview.overview), name="overview"),
    path("pods/", scoped(pods.pods), name="pods"),
    path("pods/<name:namespace>/<name:name>/", scoped(pods.pod), name="pod"),
    path("workloads/", scoped(workloads.workloads), name="workloads"),
    path("workloads/<name:namespace>/<name:kind>/<name:name>/", scoped(workloads.workload), name="workload"),
    path("queues/", scoped(queues.queues), name="queues"),
    path("queues/<name:name>/", scoped(queues.queue), name="queue"),
    path("nodes/", scoped(nodes.nodes), name="nodes"),
    path("nodes/<name:name>/", scoped(nodes.node), name="node"),
    path("capacity/", scoped(capacity.capacity), name="capacity"),
    path("services/", scoped(services.services), name="services"),
    path("services/<name:namespace>/<name:name>/", scoped(services.service), name="service"),
    path("decisions/", scoped(decisions.decisions), name="decisions"),
    path("status-updates/", scoped(status_updates.status_updates), name="status-updates"),
    path("what-if/", scoped(advice.what_if), name="what-if"),
    path("what-if/<slug:token>/", scoped(advice.forecast), name="forecast"),
    path("previews/<int:active>/<int:candidate>/", advice.preview, name="preview"),
    path("tokens/", personal(tokens.tokens), name="tokens"),
    path("tokens/<int:token_id>/revoke/", personal(tokens.revoke_token), name="revoke-token"),
    path("api/v1/", api_urls()),
    path("login/", personal(LoginView.as_view()), name="login"),
    path("logout/", personal(LogoutView.as_view()), name="logout"),
    path("admin/", admin.site.urls),
]

handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error
