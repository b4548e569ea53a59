#!/usr/bin/env python3
"""Trains on Fashion-MNIST with torchvision's ImageFolder, on the raw path and through balefs, and compares the runs.

Fashion-MNIST is by Zalando Research (MIT licence); Debian packages it as dataset-fashion-mnist. Run this with a Python
that has torch, torchvision and webdataset.
"""

from __future__ import annotations

import argparse
import hashlib
import sys
import time
from pathlib import Path

import torch
import torchvision
import webdataset

import harness
from fashion_mnist import SIDE, write_pngs
from harness import Figures, Shared

EPOCHS = 2
CONGESTED = ("-m10000", "-s4", "-d300", "-b1000")
SUBSET_FILES = 5000
Outcome = tuple[str, list[float]]


def train(root: Path, shared: Shared, name: str, rows: dict[str, Figures], start: float) -> Outcome:
    """An ordinary training loop. Returns a digest of every sample and label in order, and every loss.

    The first epoch counts from `start`, and includes the listing of the dataset.
    """
    torch.manual_seed(0)
    torch.set_num_threads(1)
    requests = shared.metadata_requests()
    dataset = torchvision.datasets.ImageFolder(root, torchvision.transforms.PILToTensor())
    loader = torch.utils.data.DataLoader(dataset, batch_size=256, shuffle=True, num_workers=2)
    model = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(SIDE * SIDE, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    digest, losses = hashlib.sha256(), []
    for epoch in range(1, EPOCHS + 1):
        for images, labels in loader:
            digest.update(images.numpy().tobytes() + labels.numpy().tobytes())
            loss = torch.nn.functional.cross_entropy(model(images[:, 0] / 255), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        rows[f"{name}, epoch {epoch}"] = {"samples/s": len(dataset) / (time.monotonic() - start),
                                          "source metadata requests": shared.metadata_requests() - requests,
                                          "last loss": losses[-1]}
        requests, start = shared.metadata_requests(), time.monotonic()
    return digest.hexdigest(), losses


def check_shards(images: Path, count: int) -> None:
    shards = sorted(str(shard) for shard in images.with_suffix(".balefs").glob("*.tar"))
    same = {sample["__key__"] for sample in webdataset.WebDataset(shards, shardshuffle=False)
            if sample["png"] == (images / f"{sample['__key__']}.png").read_bytes()}
    if len(same) != count:
        sys.exit(f"webdataset found {len(same)} of {count} samples in the shards")


def compare(reference: tuple[str, Path], name: str, shared: Shared, work: Path, rows: dict[str, Figures]) -> None:
    """Trains on a labelled path, and then through a new mount with default options, whose start-up is timed too."""
    label, path = reference
    expected = train(path, shared, f"{name}, {label}", rows, time.monotonic())
    harness.forget()
    work.mkdir()
    start = time.monotonic()
    with harness.balefs(shared.path / name, work) as root:
        if train(root, shared, f"{name}, balefs", rows, start) != expected:
            sys.exit(f"samples, labels or losses differ for {name}")
    print(f"{name}: the same samples, labels and {len(expected[1])} losses on both paths.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    data = parser.parse_args().data
    with harness.scratch() as top:
        server = top / "server"
        count = write_pngs(data, server / "all")
        write_pngs(data, server / "subset", SUBSET_FILES)
        with harness.simulated(server, harness.INSTANT) as shared:
            for name in ("all", "subset"):
                harness.run(harness.BALEFS, "pack", shared.path / name)
        check_shards(server / "all", count)
        print(f"webdataset reads all {count:,} PNG files from the shards. The subset has {SUBSET_FILES:,} of them.\n")

        rows: dict[str, Figures] = {}
        with harness.simulated(server) as shared:
            compare(("raw", shared.path / "all"), "all", shared, top / "slow", rows)
        print(harness.SIMULATED)
        harness.print_medians([rows])

        rows = {}
        with harness.simulated(server, CONGESTED) as shared:
            compare(("raw", shared.path / "subset"), "subset", shared, top / "congested-subset", rows)
            # On this server the raw path would take half an hour, so the expected losses come from the server's disk.
            compare(("local disk", server / "all"), "all", shared, top / "congested-all", rows)
        print("The same simulated filesystem, congested: 10 ms a metadata request.")
        harness.print_medians([rows])


if __name__ == "__main__":
    main()
