"""Signals a job of `balefs run` as schedulers and shells do. usage: signals.py SCENARIO, where src/file exists"""

import contextlib
import json
import os
import signal
import subprocess
import sys

# These cannot be caught, report a fault, or stop and continue a process.
EXCLUDED = "KILL STOP SEGV BUS FPE ILL CHLD TSTP TTIN TTOU CONT".split()
MARKER = int(signal.SIGRTMAX)
SIGNALS = sorted(set(map(int, signal.valid_signals())) - {signal.Signals[f"SIG{name}"] for name in EXCLUDED} - {MARKER})


def job():
    """Reports the signals that came before each marker, and then does what the next line of its input says."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS + [MARKER])
    print(os.getpid(), flush=True)
    for order in sys.stdin:
        if order == "leave the group\n":
            os.setsid()
            print("left", flush=True)
        elif order == "report\n":
            print(sorted(iter(lambda: int(signal.sigwaitinfo(SIGNALS + [MARKER]).si_signo), MARKER)), flush=True)
    with open("src/file") as file:
        status = json.loads(subprocess.check_output(["balefs", "status", "src", "--json"]))
        print(file.read().strip(), status["restarts"])


def family(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as children:
        return [pid] + [member for child in children.read().split() for member in family(int(child))]


class Run:
    def __init__(self):
        # The runner holds a signal for a quarter of a second. Other tests must not starve it or its sender that long.
        with contextlib.suppress(PermissionError):
            os.nice(-19)
        self.runner = subprocess.Popen(["balefs", "run", "--quiet", "src", "--", sys.executable, "-B", __file__, "job"],
                                       text=True,
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=self.prepare)
        self.pid = self.runner.pid
        self.job_pid = int(self.runner.stdout.readline())

    @staticmethod
    def prepare():
        os.setpgrp()
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)

    def order(self, line):
        print(line, file=self.runner.stdin, flush=True)

    def expect_once(self, targets):
        """The runner passes signals on in order, so the marker follows any that it should not have passed on."""
        self.order("report")
        for number in SIGNALS:
            for target in targets:
                os.kill(target, number)
        os.kill(self.pid, MARKER)
        received = json.loads(self.runner.stdout.readline())
        assert received == SIGNALS, (targets, received)

    def finish(self):
        output = self.runner.communicate()[0]
        assert (output, self.runner.returncode) == ("hello 0\n", 0), (output, self.runner.returncode)


def each_signal_arrives_once_and_spares_the_mount():
    run = Run()
    audiences = [family(run.pid), [-run.pid], [run.pid]]
    for targets in audiences:
        run.expect_once(targets)
    run.order("leave the group")
    assert run.runner.stdout.readline() == "left\n"
    for targets in audiences:
        run.expect_once(targets)
    run.finish()


def the_runner_stops_and_continues_with_the_job():
    run = Run()
    for target in (-run.pid, run.pid):
        os.kill(target, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(run.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        with open(f"/proc/{run.job_pid}/status") as status:
            assert "(stopped)" in status.read()
        os.kill(target, signal.SIGCONT)
        run.expect_once([run.pid])
    run.finish()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    if sys.argv[1] != "job":
        print("passed")
