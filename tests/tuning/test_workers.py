import _thread
import multiprocessing
import os
import signal
import threading
import time
import warnings

import pytest

from taut.support.threads import threads
from taut.tuning import spread_work


def test_workers_share_long_work_and_hand_back_what_they_cannot_do(tmp_path):
    caller, flag = os.getpid(), tmp_path / "a worker ran"

    def wait_for_a_worker(item):
        if os.getpid() != caller:
            is_deaf = signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [])  # from its start
            warnings.warn(f"from a worker, deaf: {is_deaf}", stacklevel=1)
            flag.touch()
        deadline = time.time() + 120
        while not flag.exists() and time.time() < deadline:
            time.sleep(0.02)
        return item, os.getpid()

    def holds_a_lock(item, lock=threading.Lock()):  # noqa: B008  (so it cannot be pickled)
        time.sleep(0.05)
        return -item

    def fails(item):
        time.sleep(0.05)
        return 1 / item

    with threads(2):
        with pytest.warns(UserWarning, match="from a worker, deaf: True"):
            items, processes = zip(*spread_work(wait_for_a_worker, range(4)), strict=True)
        assert (items, len(set(processes))) == ((0, 1, 2, 3), 2)
        assert spread_work(holds_a_lock, range(4)) == [0, -1, -2, -3]
        with pytest.raises(ZeroDivisionError):
            spread_work(fails, [1, 0, 2])


@pytest.mark.parametrize("releases_gil", [False, True])
def test_ctrl_c_waits_for_no_fit_and_leaves_no_thread_or_process_at_work(releases_gil, tmp_path):
    def endless(item):
        (tmp_path / f"{item}-{os.getpid()}").touch()
        while True:  # like another library's fit, it never asks whether to stop
            time.sleep(0.01)

    def interrupt():
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        _thread.interrupt_main()

    before = set(threading.enumerate())
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt), threads(2):
        spread_work(endless, range(2), releases_gil)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()
    workers = {int(file.name[2:]) for file in tmp_path.iterdir()} - {os.getpid()}
    assert len(workers) == (not releases_gil)
    deadline = time.time() + 60
    while workers & {child.pid for child in multiprocessing.active_children()}:
        assert time.time() < deadline
        time.sleep(0.01)
