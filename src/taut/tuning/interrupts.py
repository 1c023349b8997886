"""Hearing Ctrl-C during another library's fit, which never asks whether to stop."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Any, TypeVar

from taut.support.threads import stop_if_cancelled

Result = TypeVar("Result")

_POLL_SECONDS = 0.02
_NAME = "taut-interruptible"


def finished(future: Any) -> bool:
    """Wait a moment for `future`, unless the work that it belongs to was cancelled."""
    stop_if_cancelled()
    return bool(wait([future], _POLL_SECONDS).done)


def interruptibly(function: Callable[[], Result]) -> Result:
    """`function()`, on a thread of its own, so that the caller can leave at once.

    The thread then gets an exception, which ends it as soon as it is back in Python.
    """
    if threading.current_thread().name == _NAME:
        return function()
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as failure:
            if not future.done():
                future.set_exception(failure)

    thread = threading.Thread(target=copy_context().run, args=(run,), name=_NAME, daemon=True)
    try:
        thread.start()
        while not finished(future):
            pass
    except BaseException:
        if thread.ident and not future.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
            )
        raise
    return future.result()
