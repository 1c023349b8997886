"""Making Ctrl-C end the process promptly, wherever it lands."""

import os
import signal
import sys
import threading
import time

INTERRUPTED = 130
_GRACE_SECONDS = 1.0

interrupted = threading.Event()
writing = threading.Lock()  # held while there is a draft of a file, which must be finished or removed


def watch_for_interrupts() -> None:
    if os.name == "posix":
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        sys.unraisablehook = _note_dropped
        threading.Thread(target=_exit_if_stuck, args=[reader], daemon=True).start()


def _note_dropped(error: "sys.UnraisableHookArgs") -> None:
    """Python drops an interrupt that lands in a callback from C, such as those of Numba's compiler."""
    if error.exc_type is KeyboardInterrupt:
        interrupted.set()
    else:
        sys.__unraisablehook__(error)


def _exit_if_stuck(signals: int) -> None:
    """Python acts on a signal only between calls, and one call of LAPACK can take minutes."""
    while os.read(signals, 1)[0] != signal.SIGINT:
        pass
    interrupted.set()
    time.sleep(_GRACE_SECONDS)
    from multiprocessing import active_children

    with writing:
        for worker in active_children():
            worker.terminate()
        if sys.stderr.isatty():
            os.write(2, b"\x1b[?25h\n")  # a progress bar hides the cursor
        os._exit(INTERRUPTED)
