import threading
import time

import pytest

from sqltree.display.progress import progress_bar


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")


def fit(enabled, seconds=0.0):
    with progress_bar(enabled) as progress:
        progress("level [/3]", 0.5)
        time.sleep(seconds)


def test_a_forced_bar_is_on_standard_error_with_the_phase_as_written(capsys):
    fit(True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "level [/3]" in err


def test_by_default_nothing_is_written_to_a_file(capsys):
    fit(None, seconds=1.3)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("enabled", [None, False])
def test_a_quick_fit_shows_nothing_in_a_terminal(terminal, capsys, enabled):
    fit(enabled)
    assert capsys.readouterr() == ("", "")


def test_a_long_phase_shows_the_bar_in_a_terminal(terminal, capsys):
    fit(None, seconds=1.5)
    assert "50%" in capsys.readouterr().err


def test_an_interrupt_leaves_no_timer_behind(terminal):
    with pytest.raises(KeyboardInterrupt), progress_bar(None):
        raise KeyboardInterrupt
    assert not any(isinstance(thread, threading.Timer) for thread in threading.enumerate())
