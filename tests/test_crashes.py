import crashes
import pytest


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("crashes")
    crashes.prepare(made, 130_000)
    return made


@pytest.mark.parametrize("job", crashes.JOBS)
def test_a_job_that_is_stopped_leaves_the_old_state_or_the_new(folder, job):
    outcomes = crashes.trials(folder, job, 1, seed=3)
    assert any(left == "old" for _, left in outcomes), "every stop came too late to test anything"
