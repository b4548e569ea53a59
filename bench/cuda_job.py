#!/usr/bin/env python3
"""An ordinary PyTorch job for balefs to measure, which trains a small residual network on folders of images.

It runs for one epoch or for a set time, on the GPU if there is one. It needs nothing but torch, so each image is a file
of raw pixels. Under `balefs bench ladder` it reports its samples and its wait for data.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import nn

IMAGE_SHAPE = (64, 64, 3)
BLOCKS = 4


class ImageFolder:
    """The files of each folder are one class."""

    def __init__(self, root: Path) -> None:
        self.classes = sorted(root.iterdir())
        self.samples = [(path, label) for label, folder in enumerate(self.classes) for path in sorted(folder.iterdir())]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        path, label = self.samples[index]
        return torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8).reshape(IMAGE_SHAPE), label


def convolution(channels: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels), nn.ReLU())


def build_model(channels: int, classes: int) -> nn.ModuleDict:
    return nn.ModuleDict({
        "stem": nn.Conv2d(3, channels, 4, stride=4),
        "blocks": nn.ModuleList(nn.Sequential(convolution(channels), convolution(channels)) for _ in range(BLOCKS)),
        "head": nn.Linear(channels, classes),
    })


def classify(model: nn.ModuleDict, images: torch.Tensor) -> torch.Tensor:
    features = model["stem"](images)
    for block in model["blocks"]:
        features = features + block(features)
    return model["head"](features.mean((2, 3)))


def train(arguments: argparse.Namespace) -> dict[str, float]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dataset = ImageFolder(arguments.root)
    # One endless shuffle, because the loader's queue would run empty between epochs.
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=sys.maxsize if arguments.seconds else None)
    loader = torch.utils.data.DataLoader(dataset, arguments.batch, sampler=sampler, num_workers=arguments.workers,
                                         pin_memory=device == "cuda", drop_last=True)
    model = build_model(arguments.channels, len(dataset.classes)).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    samples, wait_seconds = 0, 0.0
    step_end, deadline = time.monotonic(), None
    schedule = torch.profiler.schedule(wait=2, warmup=1, active=1_000_000)
    with torch.profiler.profile(schedule=schedule) if arguments.trace else nullcontext() as profiler:
        for images, labels in loader:
            wait_seconds += time.monotonic() - step_end
            images = images.to(device, non_blocking=True).permute(0, 3, 1, 2) / 255
            with torch.autocast(device, enabled=device == "cuda"):
                scores = classify(model, nn.functional.interpolate(images, arguments.side))
                loss = nn.functional.cross_entropy(scores, labels.to(device, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()  # waits for the GPU, so that its work does not overlap the measured wait for data
            samples += len(labels)
            if profiler:
                profiler.step()
            step_end = time.monotonic()
            if arguments.seconds:
                deadline = deadline or step_end + arguments.seconds  # the first step is slow, as it loads the kernels
                if step_end > deadline:
                    break
    if profiler:
        profiler.export_chrome_trace(arguments.trace)
    return {"samples": samples, "data_wait_seconds": wait_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--channels", type=int, default=16, help="the width of the network")
    parser.add_argument("--side", type=int, default=64, help="images are scaled to this many pixels on the GPU")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--workers", type=int, default=min(8, len(os.sched_getaffinity(0))))
    parser.add_argument("--seconds", type=float, help="train for this long after the first step (default: one epoch)")
    parser.add_argument("--trace", metavar="FILE", help="save a profiler trace")
    report = json.dumps(train(parser.parse_args()))
    print(report)
    if path := os.environ.get("BALEFS_BENCH_REPORT"):
        Path(path).write_text(report)


if __name__ == "__main__":
    main()
