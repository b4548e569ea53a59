"""The folder that the GPU check leaves behind: a summary, and the reports and the log of each command that it ran."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from harness import BALEFS

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
EXIT_FAILED, EXIT_SKIPPED = 1, 3


class CommandFailed(Exception):
    """A command did not give the result that a check needs. The message is meant for the user."""


@dataclass
class Check:
    name: str
    status: str
    detail: str


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


class Results:
    """The summary is saved after each check, so a run that is cut short leaves what it has found."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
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

    def balefs(self, name: str, *arguments: object) -> None:
        """Runs balefs with its output in NAME.log, and in the folder, since cuFile logs to the working directory."""
        log = self.folder / f"{name}.log"
        with log.open("ab") as output:
            process = subprocess.Popen([BALEFS, *map(str, arguments)], stdout=output, stderr=output, cwd=self.folder)
        try:
            status = process.wait()
        except KeyboardInterrupt:
            process.terminate()  # unlike a kill, this lets balefs unmount and remove its files
            process.wait()
            raise
        if status != 0:
            ending = last_line(log.read_text(encoding="utf-8", errors="replace"))
            raise CommandFailed(f"balefs exited with {status}, and {log.name} ends: {ending}")

    def measure(self, name: str, command: str, *arguments: object) -> Any:
        """Runs a command of balefs that saves a report, such as "bench train", and returns the report."""
        report = self.folder / f"{name}.json"
        self.balefs(name, *command.split(), "--output", report, *arguments)
        return json.loads(report.read_bytes())

    def finish(self) -> int:
        """Returns the exit status."""
        statuses = [check.status for check in self.checks]
        self.finished = True
        self.note(", ".join(f"{statuses.count(status)} {status}" for status in (PASSED, FAILED, SKIPPED)))
        return EXIT_FAILED if FAILED in statuses else EXIT_SKIPPED if SKIPPED in statuses else 0
