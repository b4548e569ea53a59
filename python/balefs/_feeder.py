"""The process that runs ahead of a job through its sampler, and feeds `balefs plan`."""

from __future__ import annotations

import contextlib
import gc
import os
import random
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Iterable
from typing import IO, NoReturn

PARENT_POLL_SECONDS = 0.2


class Feeder:
    """Inside a `with` block, a forked copy of this process writes `lines` to the standard input of `command`.

    The copy has its own copy of the sampler and of every random number generator, as a DataLoader's worker has. So the
    copy sees the job's order ahead of time, and the job's own sampler and generators are never touched.
    """

    def __init__(self, command: list[str], lines: Iterable[bytes]) -> None:
        self._command = command
        self._lines = lines
        self._job_pid = os.getpid()
        self._pid = 0

    def __enter__(self) -> None:
        random_state = random.getstate()
        # No signal handler of the job's may run in the copy, so the copy keeps every signal blocked.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._pid = os.fork()
            if self._pid == 0:
                random.setstate(random_state)  # Python seeds this generator anew in a forked process
                self._run_copy()
        except OSError as error:
            warnings.warn(f"cannot start a process for balefs plan, so this epoch has no plan: {error}", stacklevel=2)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def __exit__(self, *_exception: object) -> None:
        # A DataLoader's worker inherits this object, and must not end the plan.
        if self._pid != 0 and os.getpid() == self._job_pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGTERM)
            # Python refuses to start a thread while it shuts down.
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=_reap, args=[self._pid], daemon=True).start()

    def _run_copy(self) -> NoReturn:
        try:
            _detach_from_job()
            plan = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
            threading.Thread(target=self._feed, args=[plan.stdin], daemon=True).start()
            while os.getppid() == self._job_pid and not signal.sigtimedwait([signal.SIGTERM], PARENT_POLL_SECONDS):
                plan.poll()
            plan.kill()
            plan.wait()
        except OSError:
            _report_failure()
        finally:
            os._exit(0)

    def _feed(self, pipe: IO[bytes]) -> None:
        try:
            with pipe:
                pipe.writelines(self._lines)
        except BrokenPipeError:
            pass  # the plan has ended, and has said why
        except Exception:
            _report_failure()


def _detach_from_job() -> None:
    """Keeps the copy from acting on anything that it shares with the job."""
    gc.disable()  # finalizers may delete the job's files
    # Each descriptor keeps its number, so that no object of the job's can come to write to the plan's pipe.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor not in (2, null):
            os.dup2(null, descriptor, inheritable=False)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)  # OpenMP's threads do not exist after a fork


def _report_failure() -> None:
    os.write(2, os.fsencode("balefs: the read plan has stopped, and the job goes on without it:\n"
                            + traceback.format_exc()))


def _reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)
