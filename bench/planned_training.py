#!/usr/bin/env python3
"""Trains with real PyTorch through a mount, with and without a read plan, and compares every sample and loss.

The source is simulated, with 2 ms a read, and the mount keeps no local copy. The data is Fashion-MNIST (Zalando
Research, MIT licence). The script needs the package in python/, and all that imagefolder.py needs.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
from balefs import PlannedSampler
from torch.utils import data

import harness
from fashion_mnist import SIDE, write_pngs
from harness import Figures
from imagefolder import Outcome

EPOCHS = 2
SAMPLERS: dict[str, Callable[[Any], Any]] = {
    "RandomSampler": data.RandomSampler,
    "DistributedSampler, rank 1 of 2": lambda dataset: data.DistributedSampler(dataset, num_replicas=2, rank=1),
}


def train(root: Path, make_sampler: Callable[[Any], Any], planned: bool) -> tuple[Outcome, float]:
    """Returns the outcome and the samples a second. The flips and the dropout use the global random numbers."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    transforms = torchvision.transforms
    dataset = torchvision.datasets.ImageFolder(
        root, transforms.Compose([transforms.RandomHorizontalFlip(), transforms.PILToTensor()]))
    sampler = make_sampler(dataset)
    if planned:
        sampler = PlannedSampler(sampler, root, [path for path, _ in dataset.samples])
    loader = data.DataLoader(dataset, batch_size=256, sampler=sampler, num_workers=2)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(SIDE * SIDE, 64), torch.nn.ReLU(),
                                torch.nn.Dropout(0.1), torch.nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    digest, losses, seconds = hashlib.sha256(), [], 0.0
    for epoch in range(EPOCHS):
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        harness.forget()  # as if the dataset were larger than memory
        start = time.monotonic()
        for images, labels in loader:
            digest.update(images.numpy().tobytes() + labels.numpy().tobytes())
            loss = torch.nn.functional.cross_entropy(model(images[:, 0] / 255), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        seconds += time.monotonic() - start
    return (digest.hexdigest(), losses), EPOCHS * len(sampler) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--files", type=int, default=30_000)
    arguments = parser.parse_args()
    os.environ["PATH"] = f"{harness.BALEFS.parent}:{os.environ['PATH']}"
    rows: dict[str, Figures] = {}
    with harness.scratch() as top:
        server = top / "server"
        write_pngs(arguments.data, server / "images", arguments.files)
        with harness.simulated(server, harness.INSTANT) as shared:
            harness.run(harness.BALEFS, "pack", shared.path / "images")
        with (harness.simulated(server, ("-m500", "-s4", "-d2000", "-b1000")) as shared,
              harness.balefs(shared.path / "images", top, "--cache-size", "0") as root):
            for name, make_sampler in SAMPLERS.items():
                expected, local = train(server / "images", make_sampler, planned=False)
                (without, slow), (with_plan, fast) = (train(root, make_sampler, planned) for planned in (False, True))
                if not expected == without == with_plan:
                    sys.exit(f"samples, labels or losses differ for {name}")
                rows[name] = {"local disk": local, "no plan": slow, "plan": fast, "plan over no plan": fast / slow,
                              "equal losses": len(expected[1])}
    print("Simulated shared filesystem with 2 ms a read; no local copy. Rates are samples/s.\n")
    harness.print_medians([rows])


if __name__ == "__main__":
    main()
