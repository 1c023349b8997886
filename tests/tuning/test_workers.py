import os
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
            warnings.warn("from a worker", stacklevel=1)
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
        with pytest.warns(UserWarning, match="from a worker"):
            items, processes = zip(*spread_work(wait_for_a_worker, range(4)), strict=True)
        assert (items, len(set(processes))) == ((0, 1, 2, 3), 2)
        assert spread_work(holds_a_lock, range(4)) == [0, -1, -2, -3]
        with pytest.raises(ZeroDivisionError):
            spread_work(fails, [1, 0, 2])
