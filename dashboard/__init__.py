"""The Django project: commands, pages, admin and API."""
