from django.contrib.auth.views import LogoutView
from django.urls import path

from dashboard.access.views import LoginView

urlpatterns = [
    path("login/", LoginView.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
]
