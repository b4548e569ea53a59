#!/usr/bin/env python3
"""Trains on Fashion-MNIST with torchvision's ImageFolder, on the raw path and through balefs, and compares the runs.

Fashion-MNIST is by Zalando Research (MIT licence); Debian packages it as dataset-fashion-mnist. Run this with a Python
that has torch, torchvision and webdataset.
"""

from __future__ import annotations

import argparse
import gzip
import hashlib
import sys
import time
from pathlib import Path

import torch
import torchvision
import webdataset
from PIL import Image

import harness
from harness import Figures, Shared

SIDE = 28
EPOCHS = 2


def write_pngs(data: Path, root: Path) -> int:
    count = 0
    for part in ("train", "t10k"):
        pixels = gzip.decompress((data / f"{part}-images-idx3-ubyte.gz").read_bytes())[16:]
        for i, label in enumerate(gzip.decompress((data / f"{part}-labels-idx1-ubyte.gz").read_bytes())[8:]):
            (root / str(label)).mkdir(parents=True, exist_ok=True)
            image = Image.frombytes("L", (SIDE, SIDE), pixels[i * SIDE * SIDE:(i + 1) * SIDE * SIDE])
            image.save(root / str(label) / f"{part}-{i:05}.png")
            count += 1
    return count


def train(root: Path, shared: Shared, name: str, rows: dict[str, Figures]) -> tuple[str, list[float]]:
    """An ordinary training loop. Returns a digest of every sample and label in order, and every loss."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    requests, start = shared.metadata_requests(), time.monotonic()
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    data = parser.parse_args().data
    rows: dict[str, Figures] = {}
    with harness.scratch() as top:
        server = top / "server"
        count = write_pngs(data, server / "images")
        with harness.simulated(server, harness.INSTANT) as shared:
            harness.run(harness.BALEFS, "pack", shared.path / "images")
        check_shards(server / "images", count)
        with harness.simulated(server) as shared:
            raw = train(shared.path / "images", shared, "raw", rows)
            harness.forget()
            with harness.balefs(shared.path / "images", top) as root:
                mounted = train(root, shared, "balefs", rows)
    if raw != mounted:
        sys.exit("samples, labels or losses differ")
    print(f"{count:,} PNG files: the same samples, labels and {len(raw[1])} losses on both paths.")
    print("webdataset reads all of them from the shards.", harness.SIMULATED, "\n")
    harness.print_medians([rows])


if __name__ == "__main__":
    main()
