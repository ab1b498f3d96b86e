import subprocess
import sys
from pathlib import Path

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


STUCK = """
import ctypes, signal, threading
from photozdb import files
from photozdb.commands import interrupts

interrupts.GRACE_SECONDS = 0.2
signal.signal(signal.SIGINT, signal.default_int_handler)
with interrupts.interruptible(), files.atomic("out", overwrite=False) as partial:
    partial.touch()
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    # A library's wait for a lock that is never released, during which Python runs no handler.
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_mutex_init(mutex, None), libc.pthread_mutex_lock(mutex), libc.pthread_mutex_lock(mutex)
"""


def test_ctrl_c_ends_a_command_that_is_deadlocked_and_leaves_no_file():
    done = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.strip()) == (1, "Aborted!")
    assert not list(Path().iterdir())
