import io

import pytest

from berth import terminal


@pytest.mark.parametrize(("is_terminal", "shown"), [(True, "\r\x1b[KDraining: 25%\r\x1b[K"), (False, "")])
def test_progress_shows_only_on_a_terminal_and_is_cleared(monkeypatch, is_terminal, shown):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr("sys.stderr", stream := Stream())
    monkeypatch.setattr(terminal, "PROGRESS_AFTER_SECONDS", 0)

    with terminal.progress_line() as pace:
        pace("Draining", 0.25)

    assert stream.getvalue() == shown
