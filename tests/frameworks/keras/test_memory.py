"""The memory recordings are still what the framework does."""

from recordings import measure_again


def test_a_recording_can_be_made_again(tmp_path):
    assert 0.95 < measure_again("keras", tmp_path) < 1.05
