from django.test import Client

from tests.accounts import client_of


def test_an_unknown_api_path_is_answered_in_json(get):
    response = get("/api/v1/podz/")
    assert (response.status_code, "openapi.json" in response.json()["detail"]) == (404, True)
    assert "There is no page at" in get("/podz/").text


def test_a_stale_form_says_what_to_do(db):
    response = Client(enforce_csrf_checks=True).post("/login/", {"csrfmiddlewaretoken": "stale"})
    assert (response.status_code, "reload the page" in response.text) == (403, True)


def test_a_manifest_too_large_to_read_names_the_limit(db):
    response = client_of("otto").post("/what-if/", {"manifest": "#" * (3 << 20)})
    assert (response.status_code, "A manifest may have 1 MiB" in response.text) == (413, True)
