"""Checks the Python package against a real mount. Usage: plans.py MOUNT RAW_PATH LIST"""

import copy
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path
from unittest import mock

from balefs import PlannedSampler

MOUNT, RAW, LIST = sys.argv[1:]
NAMES = Path(LIST).read_text().split()


class LazySampler:
    """Draws each index from the global generator only when it is asked for one, and counts how far it has got."""

    def __init__(self, indices):
        self.indices = indices
        self.epoch = 0
        self.position = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return len(self.indices)

    def __iter__(self):
        left = list(self.indices)
        while left:
            self.position += 1
            yield left.pop((random.randrange(len(left)) + self.epoch) % len(left))


def source_reads():
    return json.loads(subprocess.check_output(["balefs", "status", MOUNT, "--json"]))["served"]["reads_from_source"]


def children(pid):
    with subprocess.Popen(["pgrep", "-P", str(pid)], stdout=subprocess.PIPE) as search:
        return [int(child) for child in search.stdout if int(child) != search.pid]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class PlannedSamplerTest(unittest.TestCase):
    def tearDown(self):
        wait_until(lambda: not any(is_running(child) for child in children(os.getpid())))

    def test_the_order_the_position_and_the_random_numbers_are_unchanged(self):
        def train(sampler):
            random.seed(1)
            seen = []
            for epoch in range(2):
                sampler.set_epoch(epoch)
                sampler.epoch += 1
                seen += [(index, sampler.position, random.random()) for index in sampler]
            return len(sampler), seen

        self.assertEqual(train(PlannedSampler(LazySampler(range(50)), MOUNT, NAMES)), train(LazySampler(range(50))))

    def test_the_files_of_coming_batches_are_read_before_the_job_asks(self):
        before = source_reads()
        batches = [[index, index + 1] for index in range(1000, 1500, 2)]
        items = iter(PlannedSampler(batches, MOUNT, lambda i: [Path(MOUNT, NAMES[i]), NAMES[i + 500]]))
        next(items)
        wait_until(lambda: source_reads() - before >= 996)
        self.assertEqual(list(items), batches[1:])

    def test_the_plan_has_the_order_that_the_job_will_draw(self):
        drawn = Path("drawn")

        def note(index):
            with drawn.open("a") as file:
                print(index, file=file)
            return NAMES[index]

        items = iter(PlannedSampler(LazySampler(range(2000, 2100)), MOUNT, note))
        next(items)
        wait_until(lambda: drawn.exists() and drawn.read_text().count("\n") == 99)
        self.assertEqual(list(items), [int(index) for index in drawn.read_text().split()])

    def test_off_a_mount_no_process_starts(self):
        with mock.patch("os.fork", side_effect=AssertionError):
            self.assertEqual(list(PlannedSampler(range(5), RAW, NAMES)), list(range(5)))
            with self.assertWarnsRegex(UserWarning, "not a directory"):
                self.assertEqual(list(PlannedSampler(range(5), "absent", NAMES)), list(range(5)))

    def test_without_the_command_the_job_runs_with_a_warning(self):
        with mock.patch.dict(os.environ, PATH="/nowhere"), self.assertWarnsRegex(UserWarning, "not on the PATH"):
            self.assertEqual(list(PlannedSampler(range(5), MOUNT, NAMES)), list(range(5)))

    def test_a_wrapper_can_be_copied_and_a_single_path_is_refused(self):
        sampler = PlannedSampler(LazySampler(range(3)), RAW, NAMES[:3])
        for twin in (copy.deepcopy(sampler), pickle.loads(pickle.dumps(sampler))):
            self.assertEqual(sorted(twin), [0, 1, 2])
        self.assertRaisesRegex(TypeError, "sequence of paths", PlannedSampler, range(3), MOUNT, "list.txt")

    def test_the_plan_ends_with_a_job_that_is_killed(self):
        job = os.fork()
        if job == 0:
            for _ in PlannedSampler(range(len(NAMES)), MOUNT, NAMES):
                signal.pause()
        wait_until(lambda: any(children(feeder) for feeder in children(job)))
        helpers = children(job) + children(children(job)[0])
        os.kill(job, signal.SIGKILL)
        os.waitpid(job, 0)
        wait_until(lambda: not any(is_running(helper) for helper in helpers))


unittest.main(argv=sys.argv[:1])
