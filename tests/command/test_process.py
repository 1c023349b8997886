"""The command as a process of its own: what it imports, Ctrl-C, and a home that cannot be written to."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

FIT = "fit data.csv --target y --folds 3 --out m.taut"
QUICK = "fit data.csv --target y --alpha 1 --no-assess"

# Each stands in for a part of the work that is deaf to Ctrl-C, and says when it has begun.
STUCK = """
import ctypes, hashlib, multiprocessing, time, taut.cli.dataset

def in_one_long_call(source):
    (worker := multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])).start()
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)

def in_a_callback(source):
    ctypes.CFUNCTYPE(None)(lambda: print(flush=True) or time.sleep(60))()
    raise RuntimeError("no compiled object yet")

taut.cli.dataset.load_dataset = {}
"""


def start(line, before="", after="", **environment):
    code = f"import sys, taut.cli\n{before}\nstatus = taut.cli.main()\n{after}\nsys.exit(status)"
    command, pipes = [sys.executable, "-c", code, *line.split()], dict.fromkeys(["stdout", "stderr"], -1)
    return subprocess.Popen(command, env=os.environ | environment, text=True, **pipes)


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [("--help", {"numpy", "polars"}), (FIT, {"sklearn", "matplotlib", "torch", "pandas"})],
)
def test_only_what_is_needed_is_imported(write, line, unwanted):
    process = start(line, after="print(*sys.modules)")
    assert not unwanted & set(process.communicate()[0].split())
    assert process.returncode == 0


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    ("where", "said"), [("in_one_long_call", ""), ("in_a_callback", "error: Interrupted.")]
)
def test_ctrl_c_ends_the_command_and_its_workers(write, where, said):
    heeded = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start(FIT, heeded + STUCK.format(where))
    try:
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        process.send_signal(signal.SIGINT)
        err = process.communicate(timeout=30)[1]  # a worker that lived on would hold the pipes open
    finally:
        process.kill()
    assert (process.returncode, err.strip(), os.listdir()) == (130, said, ["data.csv"])


@pytest.mark.parametrize("line", [f"{QUICK} --report r.html", "predict old.taut data.csv"])
def test_an_interrupted_write_leaves_the_old_files(run, monkeypatch, line):
    def interrupt(*_):
        raise KeyboardInterrupt

    run(f"{QUICK} --out old.taut")
    Path("m.taut").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    assert run(f"{line} --out m.taut").status == 130
    assert (sorted(os.listdir()), Path("m.taut").read_text()) == (["data.csv", "m.taut", "old.taut"], "old")


def test_no_home_is_needed(write):
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], os.path.abspath("data.csv"))
    process = start(f"{FIT} --report r.html", **homes, MPLCONFIGDIR="")
    assert "Wrote the report" in process.communicate()[0]
    assert sorted(os.listdir()) == ["data.csv", "m.taut", "r.html"]
