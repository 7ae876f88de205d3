import pytest

from examples.bench.simulate_eeg import write


@pytest.fixture(scope="session")
def imagery(tmp_path_factory):
    """Two simulated subjects with two sessions each. Tests must not change it."""
    folder = tmp_path_factory.mktemp("imagery")
    write(folder, trials=30)
    return folder


@pytest.fixture
def left_right():
    return {"classes": {"1": "left", "2": "right"}, "workers": 1}
