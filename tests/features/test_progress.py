"""A long extraction shows that it is at work."""

from features.progress import progress_bar, report_batch


def test_the_bar_shows_at_once_moves_within_a_job_and_counts_each_photo_once(capsys):
    with progress_bar(200) as bar:
        assert "0/200" in capsys.readouterr().err
        report_batch(16)
        assert bar.n == 16
        bar.update(128)
        assert bar.n == 128
    report_batch(16)
    assert bar.n == 128
