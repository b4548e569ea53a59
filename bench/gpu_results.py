"""The folder that the GPU check leaves behind: a summary, and the reports and the log of each command that it ran."""

from __future__ import annotations

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from harness import BALEFS

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
EXIT_FAILED, EXIT_SKIPPED = 1, 3
STOP_SECONDS = 20


class CommandFailed(Exception):
    """A command did not give the result that a check needs. The message is meant for the user."""


@dataclass
class Check:
    name: str
    status: str
    detail: str


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ends a process and its group. No wait is endless, since a process that is stuck in a driver survives a kill."""
    process.terminate()  # unlike a kill, this lets balefs unmount and remove its files
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOP_SECONDS)
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(STOP_SECONDS)


class Results:
    """The summary is saved after each check, so a run that is cut short leaves what it has found."""

    def __init__(self, folder: Path, limit_seconds: int) -> None:
        self.folder = folder
        self.limit_seconds = limit_seconds
        self.checks: list[Check] = []
        self.lines: list[str] = []
        self.finished = False

    def note(self, line: str) -> None:
        print(line, flush=True)
        self.lines.append(line)
        (self.folder / "summary.txt").write_text("\n".join(self.lines) + "\n", encoding="utf-8")
        summary = {"schema": 1, "finished": self.finished, "checks": [asdict(check) for check in self.checks]}
        (self.folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")

    def _add(self, name: str, status: str, detail: str) -> None:
        self.checks.append(Check(name, status, detail))
        self.note(f"{status.upper() if status == FAILED else status:8}{name}: {detail}")

    def judge(self, name: str, holds: bool, detail: str) -> None:
        self._add(name, PASSED if holds else FAILED, detail)

    def skip(self, cause: str, *names: str) -> None:
        for name in names:
            self._add(name, SKIPPED, cause)

    @contextmanager
    def attempt(self, *names: str) -> Iterator[None]:
        """If a command fails in the block, those of the named checks that have no result yet fail with it."""
        try:
            yield
        except CommandFailed as failure:
            for name in names:
                if all(check.name != name for check in self.checks):
                    self.judge(name, False, str(failure))

    def run(self, name: str, command: Sequence[object], environment: Mapping[str, str] | None = None,
            extra_seconds: float = 0) -> tuple[int, str]:
        """Runs a command with its output in NAME.log, and returns its exit status and that log.

        The command runs in the folder, since cuFile logs to the working directory. It fails if it takes longer than
        the time limit plus `extra_seconds`.
        """
        log = self.folder / f"{name}.log"
        with log.open("ab") as output:
            process = subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=output, cwd=self.folder, env=environment, start_new_session=True)
        try:
            status = process.wait(self.limit_seconds + extra_seconds)
        except subprocess.TimeoutExpired as late:
            _stop(process)
            raise CommandFailed(f"the command was stopped after {late.timeout:.0f} s; see {log.name}, and raise "
                                "--time-limit if it was only slow") from late
        except KeyboardInterrupt:
            _stop(process)
            raise
        return status, log.read_text(encoding="utf-8", errors="replace")

    def balefs(self, name: str, *arguments: object, environment: Mapping[str, str] | None = None,
               extra_seconds: float = 0) -> None:
        status, log = self.run(name, [BALEFS, *arguments], environment, extra_seconds)
        if status != 0:
            raise CommandFailed(f"balefs exited with {status}, and {name}.log ends: {last_line(log)}")

    def measure(self, name: str, command: str, *arguments: object, environment: Mapping[str, str] | None = None,
                extra_seconds: float = 0) -> Any:
        """Runs a command of balefs that saves a report, such as "bench train", and returns the report."""
        report = self.folder / f"{name}.json"
        self.balefs(name, *command.split(), "--output", report, *arguments, environment=environment,
                    extra_seconds=extra_seconds)
        return json.loads(report.read_bytes())

    def finish(self) -> int:
        """Returns the exit status."""
        statuses = [check.status for check in self.checks]
        self.finished = True
        self.note(", ".join(f"{statuses.count(status)} {status}" for status in (PASSED, FAILED, SKIPPED)))
        return EXIT_FAILED if FAILED in statuses else EXIT_SKIPPED if SKIPPED in statuses else 0
