"""Progress bars."""

from feedlight.utilities.progress import create_progress_bar, show_bars


def test_show_bars_disables_bars_only_within_context(capsys):
    with show_bars(False):
        create_progress_bar("hidden", "{n}", total=1).close()
    create_progress_bar("visible", "{n}", total=1).close()
    output = capsys.readouterr().out
    assert "visible" in output
    assert "hidden" not in output
