"""A peer's process, kept alive between runs so that neither imports nor compiling are on the clock."""

import json
import os
import select
import signal
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.peers.environments import interpreter

_HERE = Path(__file__).parent


class PeerProcess:
    def __init__(self, name: str) -> None:
        self.name = name
        self.process: subprocess.Popen[bytes] | None = None

    def _start(self) -> subprocess.Popen[bytes]:
        environment = {"glmnet": "r", "adelie": "adelie"}.get(self.name, "python")
        script = [_HERE / "serve.R"] if environment == "r" else ["-m", "benchmarks.peers.serve"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        return subprocess.Popen(
            [interpreter(environment), *script], cwd=_HERE.parents[1], process_group=0, **pipes
        )

    def _answer(self) -> bytes:
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.name} stopped with status {self.process.wait()}.")
        return line

    def run(self, limit: float, **job: Any) -> float | None:
        """The job's seconds, or None if it was stopped at `limit`."""
        self.process = self.process or self._start()
        os.killpg(self.process.pid, signal.SIGCONT)
        self.process.stdin.write(json.dumps({"peer": self.name, **job}, default=str).encode() + b"\n")
        self._answer()
        if not select.select([self.process.stdout], [], [], limit)[0]:
            self.close()
            return None
        seconds = float(self._answer())
        self._answer()
        os.killpg(self.process.pid, signal.SIGSTOP)  # or its idle threads spin during the next one's turn
        return seconds

    def close(self) -> None:
        if self.process is not None and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()
        self.process = None
