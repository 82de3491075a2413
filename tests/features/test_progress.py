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


def test_crops_move_the_bar_by_their_share_of_the_files():
    with progress_bar(64) as bar:
        bar.files_per_picture = 64 / 160
        report_batch(80)
        assert bar.n == 32
        report_batch(80)
        bar.update(64)
        assert bar.n == 64
