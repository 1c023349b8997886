"""Making Ctrl-C end the process promptly, wherever it lands."""

import os
import signal
import sys
import threading
import time

INTERRUPTED = 130
_GRACE_SECONDS = 1.0

writing = threading.Lock()  # held while there is a draft of a file, which must be finished or removed


def watch_for_interrupts() -> None:
    sys.unraisablehook = _repeat_lost_interrupt
    if os.name == "posix":
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        threading.Thread(target=_exit_if_stuck, args=[reader], daemon=True).start()


def _repeat_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception inside a callback from C, such as those of Numba's compiler."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(lost)


def _exit_if_stuck(signals: int) -> None:
    """Python acts on a signal only between calls, and one call of LAPACK can take minutes."""
    while os.read(signals, 1)[0] != signal.SIGINT:
        pass
    time.sleep(_GRACE_SECONDS)
    from multiprocessing import active_children

    with writing:
        for worker in active_children():
            worker.terminate()
        if sys.stderr.isatty():
            os.write(2, b"\x1b[?25h\n")  # a progress bar hides the cursor
        os._exit(INTERRUPTED)
