#!/usr/bin/env python3
"""Runs torchrun with two ranks as an ordinary user, raw and under one `balefs run`, and checks the closing lines.

The job reads a training set, a Hugging Face snapshot and its conda environment from a simulated shared filesystem, and
writes checkpoints there. The environment is a copy of the one that runs this script, which needs pytorch, torchvision,
huggingface_hub and safetensors. The data is Fashion-MNIST (Zalando Research, MIT licence).
"""

from __future__ import annotations

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch

import harness
from fashion_mnist import write_pngs
from real_job_train import REPOSITORY, make_model

USER = 61234
WIDTH = 2048
REVISION = "0123456789abcdef" * 2 + "01234567"

# The user gets a /dev/fuse with the mode that distributions give it, a name, and a network that has only loopback.
AS_USER = f"""
ip link set lo up
mount -t tmpfs tmpfs dev && mknod -m 666 dev/fuse c 10 229 && mount --bind dev/fuse /dev/fuse
mount --bind passwd /etc/passwd
exec setpriv --reuid {USER} --regid {USER} --clear-groups env HOME="$PWD/home" GLOO_SOCKET_IFNAME=lo "$@"
"""


@dataclass
class Outcome:
    seconds: float
    requests: int
    bytes_read: int
    log: str
    outputs: dict[str, bytes]


def write_snapshot(hub: Path) -> Path:
    """Lays a model out as huggingface_hub does, with links from the snapshot to the blobs. Returns the snapshot."""
    repository = hub / ("models--" + REPOSITORY.replace("/", "--"))
    snapshot = repository / "snapshots" / REVISION
    for directory in (snapshot, repository / "blobs", repository / "refs"):
        directory.mkdir(parents=True)
    (repository / "refs/main").write_text(REVISION)
    files = {"config.json": json.dumps({"width": WIDTH}).encode(),
             "model.safetensors": safetensors.torch.save(make_model(WIDTH).state_dict())}
    for name, content in files.items():
        digest = hashlib.sha256(content).hexdigest()
        (repository / "blobs" / digest).write_bytes(content)
        (snapshot / name).symlink_to(f"../../blobs/{digest}")
    return snapshot


def prepare_user(top: Path) -> Path:
    """Installs balefs and the training script where the user can read them. Returns the launcher."""
    top.chmod(0o755)
    for name in ("dev", "home", "app/target"):
        (top / name).mkdir(parents=True)
    shutil.chown(top / "home", USER, USER)
    (top / "passwd").write_text(Path("/etc/passwd").read_text() + f"user:x:{USER}:{USER}::{top}/home:/bin/sh\n")
    harness.run("cp", "-a", harness.PROJECT / "bin", Path(__file__).with_name("real_job_train.py"), top / "app")
    harness.run("cp", "-a", harness.LIB, top / "app/target")
    harness.run("chmod", "-R", "a+rX", top / "app")
    return top / "app/bin/balefs"


def as_user(top: Path, *command: object) -> str:
    """Returns the command's standard error."""
    done = subprocess.run(["unshare", "--mount", "--net", "sh", "-ec", AS_USER, "sh", *map(str, command)],
                          cwd=top, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command} failed: {done.stderr}")
    return done.stderr


def train(top: Path, *prefix: object) -> Outcome:
    """Runs the job on a fresh mount of the shared filesystem, and takes away what the job has saved."""
    with harness.simulated(top / "server") as shared:
        root = shared.path
        start = time.monotonic()
        log = as_user(top, *prefix, root / "env/bin/python", root / "env/bin/torchrun", "--nproc-per-node", 2,
                      top / "app/real_job_train.py", root / "images", root / "hub", root / "checkpoints")
        outcome = Outcome(time.monotonic() - start, shared.metadata_requests(), shared.bytes_read(), log, {})
    for path in (top / "server/checkpoints").iterdir():
        outcome.outputs[path.name] = path.read_bytes()
        path.unlink()
    return outcome


def check_closing_lines(top: Path, files: int, raw: Outcome, mounted: Outcome) -> str:
    """Compares the closing lines with what the simulated filesystem has counted, and returns them."""
    lines = mounted.log[mounted.log.index("balefs: served"):].strip()
    mounts = json.loads((top / "home/report.json").read_text())["mounts"]
    served, packs, saved = (int(re.findall(pattern, lines)[0].replace(",", ""))
                            for pattern in (r"served ([\d,]+)", r"with (\d+) packs", r"at least ([\d,]+)"))
    written = sum(map(len, mounted.outputs.values()))
    claims = {
        "one daemon serves five mounts": len(mounts) == 5 and len({mount["pid"] for mount in mounts}) == 1,
        "the packs are those that were made": packs == len(list((top / "home/packs").rglob("manifest.json"))),
        "every image was served": served > files,
        "no more requests are claimed than were saved": 0 < saved <= raw.requests - mounted.requests,
        "the bytes written are the outputs'": f"wrote {written / 2**20:.1f} MiB" in lines,
    }
    for claim, holds in claims.items():
        if not holds:
            sys.exit(f"not true: {claim}\n{lines}\nrequests: {raw.requests} raw, {mounted.requests} mounted")
    return lines.replace(str(top), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--files", type=int, default=20_000)
    arguments = parser.parse_args()
    with harness.scratch() as top:
        server, balefs = top / "server", prepare_user(top)
        write_pngs(arguments.data, server / "images", arguments.files)
        harness.run("cp", "-a", sys.prefix, server / "env")
        snapshot = write_snapshot(server / "hub").relative_to(server)
        (server / "checkpoints").mkdir()
        shutil.chown(server / "checkpoints", USER, USER)
        # As in an environment that has been used before, every module is compiled already.
        subprocess.run([server / "env/bin/python", "-m", "compileall", "-qq", "-j0", server / "env/lib"], check=False)
        time.sleep(2)  # files that are younger than this are not packed

        # The packs go to a store in the user's home, as they must where the data is someone else's.
        store = ("env", "-u", "BALEFS_DEFAULTS", f"BALEFS_PACK_DIR={top}/home/packs", balefs)
        with harness.simulated(server, harness.INSTANT) as shared:
            sources = [shared.path / "images", shared.path / snapshot, shared.path / "env"]
            for source in sources:
                as_user(top, *store, "pack", "--follow-links", source)
        raw = train(top)
        run = (*store, "run", "--follow-links", "--report", top / "home/report.json", *sources,
               "--writable-source", shared.path / "checkpoints", "--")
        cold = train(top, *run)
        lines = check_closing_lines(top, arguments.files, raw, cold)
        warm = train(top, *run)
        check_closing_lines(top, arguments.files, raw, warm)
    if not raw.outputs == cold.outputs == warm.outputs:
        sys.exit("the losses or the checkpoints differ")
    losses = sum(len(json.loads(content)) for name, content in raw.outputs.items() if name.startswith("losses"))
    print(f"{harness.SIMULATED}\nAll {losses} losses and both checkpoints are equal in the three runs.\n\n{lines}\n")
    harness.print_medians([{name: {"seconds": outcome.seconds, "metadata requests": outcome.requests,
                                   "MB from the source": outcome.bytes_read / 1e6}
                            for name, outcome in (("raw", raw), ("balefs, new node", cold), ("balefs, again", warm))}])


if __name__ == "__main__":
    main()
