#!/usr/bin/env python3
"""Readers check every byte while the members of a cluster are killed, stopped, restarted and cut off at random.

Each node has a network namespace that this script makes, and a cache that holds half of the data. The first node's
cache is damaged all the time, so that it sends damaged chunks. A stranger without the key then tries every port.
The exit status is 1 after any wrong byte, any error of a reader, or any byte that the stranger gets.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import BALEFS, INSTANT, run, scratch, simulated, write_images

LARGE_FILE = "weights.bin"
REGROUP_SECONDS = 90


@contextmanager
def namespace() -> Iterator[int]:
    """A new network namespace, given as the id of a process in it. The namespace ends with that process."""
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; read -r _"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        holder.stdout.readline()
        yield holder.pid


def inside(pid: int, *command: object) -> str:
    return run("nsenter", f"--net=/proc/{pid}/ns/net", *command)


@dataclass
class Node:
    number: int
    namespace: int
    switch: int
    work: Path
    mounted: threading.Event = field(default_factory=threading.Event)
    reading: threading.Lock = field(default_factory=threading.Lock)

    @property
    def mountpoint(self) -> Path:
        return self.work / f"mount{self.number}"

    def plug_in(self) -> None:
        inside(self.switch, "sh", "-ec",
               f"ip link add port{self.number} type veth peer name eth0 netns {self.namespace};"
               f"ip link set port{self.number} master switch up")
        inside(self.namespace, "sh", "-ec",
               f"ip address add 10.0.0.{self.number + 1}/24 dev eth0; ip link set eth0 up; ip link set lo up")

    def mount(self, source: Path, cache_bytes: int) -> None:
        self.mountpoint.mkdir(exist_ok=True)
        inside(self.namespace, BALEFS, "mount", source, self.mountpoint, "--ttl", "3s",
               "--cache-dir", self.work / f"cache{self.number}", "--cache-size", cache_bytes,
               "--cluster", self.work / "cluster", "--cluster-address", "eth0")
        self.mounted.set()

    def unmount(self) -> None:
        self.mounted.clear()
        with self.reading:
            if self.mountpoint.is_mount():
                inside(self.namespace, BALEFS, "unmount", self.mountpoint)

    def status(self) -> Any:
        return json.loads(inside(self.namespace, BALEFS, "status", self.mountpoint, "--json"))


@dataclass
class Trial:
    nodes: list[Node]
    source: Path
    contents: dict[str, bytes]
    longest_fault_seconds: float
    chance: random.Random
    over: threading.Event = field(default_factory=threading.Event)
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    @property
    def cache_bytes(self) -> int:
        return sum(map(len, self.contents.values())) // 2

    def read(self, node: Node) -> tuple[int, int]:
        """Reads random files until the trial is over. Returns the numbers of reads and of bytes."""
        chance, names, reads, size = random.Random(node.number), list(self.contents), 0, 0
        while not self.over.wait(0.002):
            name = LARGE_FILE if chance.random() < 0.02 else chance.choice(names)
            start = chance.randrange(len(self.contents[name])) if name == LARGE_FILE else 0
            expected = self.contents[name][start:start + 5_000_000]
            with node.reading:
                try:
                    if node.mounted.is_set():
                        with (node.mountpoint / name).open("rb") as file:
                            file.seek(start)
                            if file.read(5_000_000) != expected:
                                self.problems.append(f"node {node.number} has read wrong bytes of {name}")
                            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                        reads, size = reads + 1, size + len(expected)
                except OSError as error:
                    self.problems.append(f"node {node.number}: {error}")
        return reads, size

    def damage(self, node: Node) -> None:
        chance = random.Random(1)
        while not self.over.wait(0.5):
            for segment in (node.work / f"cache{node.number}").glob("data-v1/*.seg"):
                with suppress(FileNotFoundError), segment.open("r+b", buffering=0) as file:
                    for _ in range(20):
                        os.pwrite(file.fileno(), b"?", chance.randrange(max(1, segment.stat().st_size)))

    def disturb(self, node: Node, fault: str) -> None:
        seconds = self.chance.uniform(0.1, 1) * self.longest_fault_seconds
        if fault == "killed":
            os.kill(node.status()["pid"], signal.SIGKILL)
        elif fault == "stopped":
            pid = node.status()["pid"]
            os.kill(pid, signal.SIGSTOP)
            self.over.wait(seconds)
            with suppress(ProcessLookupError):  # the supervisor replaces a daemon that is silent for long
                os.kill(pid, signal.SIGCONT)
        elif fault == "restarted":
            inside(node.namespace, BALEFS, "restart", node.mountpoint)
        elif fault == "partitioned":
            inside(node.switch, "ip", "link", "set", f"port{node.number}", "nomaster")
            self.over.wait(seconds)
            inside(node.switch, "ip", "link", "set", f"port{node.number}", "master", "switch")
        else:
            node.unmount()
            node.mount(self.source, self.cache_bytes)
        self.counts[fault] += 1

    def disturb_until(self, deadline: float, nodes: list[Node], faults: list[str]) -> None:
        """Every kind of fault comes once before any comes again, and at least once however short the trial is."""
        for turn in range(sys.maxsize):
            for fault in self.chance.sample(faults, len(faults)):
                if turn > 0 and time.monotonic() > deadline:
                    return
                time.sleep(self.chance.uniform(0.05, 0.4) * self.longest_fault_seconds)
                self.disturb(self.chance.choice(nodes), fault)

    def await_one_group(self) -> list[Any]:
        deadline = time.monotonic() + REGROUP_SECONDS
        while time.monotonic() < deadline:
            first = self.nodes[0]
            report = inside(first.namespace, BALEFS, "cluster", "status", first.work / "cluster", "--json")
            for group in json.loads(report)["groups"]:
                if [member["members"] for member in group["members"]] == [len(self.nodes)] * len(self.nodes):
                    return list(group["members"])
        sys.exit(f"the nodes have not formed one group in {REGROUP_SECONDS} s: {report}")


def bytes_for_a_stranger(certificate: str) -> int:
    """Asks each port of this namespace for a member's id: without TLS, without a certificate, and with another key."""
    ports = [line.split()[3] for line in run("ss", "--no-header", "--listening", "--tcp", "--numeric").splitlines()]
    if len(ports) != 2:
        sys.exit(f"a member should listen on two ports, and not on {ports}")
    received = 0
    for port in ports:
        for way in ("clear", "no certificate", "another key"):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            if way == "another key":
                context.load_cert_chain(certificate)
            with socket.create_connection(("10.0.0.1", int(port.rpartition(":")[2])), timeout=10) as plain:
                with suppress(ssl.SSLError, ConnectionError):
                    connection = plain if way == "clear" else context.wrap_socket(plain)
                    connection.sendall(b"\x01" + bytes(35))
                    answer = connection.recv(4096)
                    received += 0 if answer[:1] == b"\x15" else len(answer)  # 0x15 starts a TLS alert
    return received


def make_dataset(work: Path, files: int) -> dict[str, bytes]:
    root = work / "server/set"
    write_images(root, files, 30)
    (root / LARGE_FILE).write_bytes(random.Random(1).randbytes(files * 15_000))
    time.sleep(2.1)
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def run_trial(trial: Trial, seconds: float) -> dict[str, Any]:
    nodes = trial.nodes
    with ThreadPoolExecutor(2 * len(nodes) + 3) as pool:
        try:
            for mounting in [pool.submit(node.mount, trial.source, trial.cache_bytes) for node in nodes]:
                mounting.result()
            trial.await_one_group()
            readers = [pool.submit(trial.read, node) for node in nodes]
            damager = pool.submit(trial.damage, nodes[0])
            # Two series of faults run side by side, so that faults overlap. Only one touches the processes.
            deadline = time.monotonic() + seconds
            cutter = pool.submit(trial.disturb_until, deadline, nodes, ["partitioned"])
            trial.disturb_until(deadline, nodes, ["killed", "stopped", "restarted", "remounted"])
            cutter.result()
        finally:
            trial.over.set()
        damager.result()
        reads, size = map(sum, zip(*(reader.result() for reader in readers)))
    healed = time.monotonic()
    members = trial.await_one_group()
    regroup_seconds = round(time.monotonic() - healed, 1)
    other = nodes[0].work / "stranger.pem"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
        "/CN=balefs", "-keyout", other, "-out", other)
    stranger = int(inside(nodes[0].namespace, sys.executable, __file__, "--as-stranger", other))
    return {"faults": dict(trial.counts), "reads": reads, "bytes_read": size, "problems": trial.problems[:20],
            "bytes_from_peers_since_last_start": sum(member["bytes_from_peers"] for member in members),
            "seconds_to_one_group": regroup_seconds, "bytes_for_stranger": stranger}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--nodes", type=int, default=6)
    parser.add_argument("--files", type=int, default=4000)
    parser.add_argument("--longest-fault", type=float, default=30, metavar="SECONDS")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--as-stranger", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_stranger:
        print(bytes_for_a_stranger(arguments.as_stranger))
        return
    with scratch() as work, ExitStack() as stack:
        contents = make_dataset(work, arguments.files)
        shared = stack.enter_context(simulated(work / "server", INSTANT))
        run(BALEFS, "pack", shared.path / "set")
        switch = stack.enter_context(namespace())
        inside(switch, "sh", "-ec", "ip link add switch type bridge; ip link set switch up")
        nodes = [Node(number, stack.enter_context(namespace()), switch, work) for number in range(arguments.nodes)]
        for node in nodes:
            node.plug_in()
            stack.callback(node.unmount)
        before = shared.bytes_read()
        trial = Trial(nodes, shared.path / "set", contents, arguments.longest_fault, random.Random(arguments.seed))
        result = run_trial(trial, arguments.seconds)
        result["bytes_from_source"] = shared.bytes_read() - before
        logs = "".join(log.read_text() for log in work.glob("cache*/index-v1/*/balefs.log"))
        result["warnings_of_damaged_peers"] = logs.count("data from another node failed")
        result["problems"] += [line for line in logs.splitlines() if "Exception" in line][:20]
    print(json.dumps(result, indent=2))
    sys.exit(1 if result["problems"] or result["bytes_for_stranger"] else 0)


if __name__ == "__main__":
    main()
