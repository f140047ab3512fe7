import pytest

from scheduler_core.models import Controls
from tests.accounts import logged


def press(client, pause, seen="", reason=""):
    return client.post("/admin/pause/", {"pause": pause, "seen": seen, "reason": reason}, follow=True)


@pytest.mark.parametrize(("pause", "expected"), [("binding", (True, True)), ("preemption", (False, True))])
def test_a_pause_and_its_end_are_obeyed_and_logged(admin, pause, expected):
    press(admin, pause, reason="etcd is slow")
    controls = Controls.current()
    assert (controls.binding_paused, controls.preemption_paused) == expected
    press(admin, "", seen=pause)
    assert not Controls.current().preemption_paused
    assert logged("paused", "resumed") == [
        ("lead", "paused", f"{pause.title()}: etcd is slow"),
        ("lead", "resumed", pause.title()),
    ]


@pytest.mark.parametrize("path", ["/", "/admin/", "/admin/auth/user/"])
def test_pages_show_the_pause_and_its_reason_as_text(admin, path):
    press(admin, "binding", reason="<b>etcd</b>")
    assert "&lt;b&gt;etcd&lt;/b&gt;" in admin.get(path).text


def test_a_stale_page_cannot_weaken_a_pause_but_can_stop_everything(admin):
    press(admin, "preemption")
    press(admin, "binding", seen="")
    assert "someone else changed the pause" in press(admin, "preemption", seen="").text
    assert Controls.current().binding_paused


def test_an_unknown_pause_changes_nothing(admin):
    assert "Nothing was changed" in press(admin, "everything").text
    assert Controls.current().pause == ""
