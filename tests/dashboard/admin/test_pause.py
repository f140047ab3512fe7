import pytest

from dashboard.access.roles import Role
from scheduler_core.models import Controls
from tests.accounts import client_of, logged
from tests.dashboard.admin.pages import press_pause


@pytest.mark.parametrize(("pause", "expected"), [("binding", (True, True)), ("preemption", (False, True))])
def test_a_pause_and_its_end_are_obeyed_and_logged(admin, pause, expected):
    press_pause(admin, pause, reason="etcd is slow")
    controls = Controls.current()
    assert (controls.binding_paused, controls.preemption_paused) == expected
    press_pause(admin, "")
    assert not Controls.current().preemption_paused
    assert logged("paused", "resumed") == [
        ("lead", "paused", f"{pause.title()}: etcd is slow"),
        ("lead", "resumed", pause.title()),
    ]


@pytest.mark.parametrize("path", ["/", "/admin/", "/admin/auth/user/"])
def test_pages_show_the_pause_and_its_reason_as_text(admin, path):
    press_pause(admin, "binding", reason="<b>etcd</b>")
    assert "&lt;b&gt;etcd&lt;/b&gt;" in admin.get(path).text


def test_a_stale_page_cannot_weaken_a_pause_but_can_stop_everything(admin):
    page = admin.get("/admin/")
    press_pause(admin, "preemption")
    press_pause(admin, "binding", page=page)
    assert "someone else changed the pause" in press_pause(admin, "preemption", page=page).text
    assert Controls.current().binding_paused


def test_an_unknown_pause_changes_nothing(admin):
    assert "Nothing was changed" in press_pause(admin, "everything").text
    assert Controls.current().pause == ""


@pytest.mark.parametrize("resumed_between", [True, False])
def test_a_stale_resume_does_not_lift_a_newer_pause_of_the_same_kind(admin, resumed_between):
    other = client_of("second", Role.ADMIN)
    page = press_pause(admin, "binding", "An upgrade")
    if resumed_between:
        press_pause(other, "")
    press_pause(other, "binding", "An outage")
    assert "someone else changed the pause" in press_pause(admin, "", page=page).text
    assert (Controls.current().pause, Controls.current().paused_by) == ("binding", "second")


@pytest.mark.parametrize("pause", ["", "preemption"])
def test_a_button_pressed_twice_acts_once(admin, pause):
    page = press_pause(admin, "binding")
    assert all("Nothing was changed" not in press_pause(admin, pause, page=page).text for _ in range(2))
    assert len(logged("paused", "resumed")) == 2
