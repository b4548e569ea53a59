#!/usr/bin/env python3
"""An ordinary PyTorch job for bench/gpu_training.py to measure: one epoch of a ResNet over a folder of JPEG files.

It runs on the GPU if there is one. Under `balefs bench ladder` it reports its samples and its wait for data.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import time
from contextlib import nullcontext
from pathlib import Path

import torch
import torchvision


def train(arguments: argparse.Namespace) -> dict[str, float]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dataset = torchvision.datasets.ImageFolder(arguments.root, torchvision.transforms.PILToTensor())
    loader = torch.utils.data.DataLoader(dataset, arguments.batch, shuffle=True, num_workers=arguments.workers,
                                         pin_memory=device == "cuda", drop_last=True)
    batches = itertools.islice(loader, arguments.steps)
    model = torchvision.models.get_model(arguments.model, num_classes=len(dataset.classes))
    model.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    samples, wait_seconds = 0, 0.0
    start = step_end = time.monotonic()
    schedule = torch.profiler.schedule(wait=2, warmup=1, active=1_000_000)
    with torch.profiler.profile(schedule=schedule) if arguments.trace else nullcontext() as profiler:
        for images, labels in batches:
            wait_seconds += time.monotonic() - step_end
            images = images.to(device, non_blocking=True, memory_format=torch.channels_last) / 255
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                scores = model(torch.nn.functional.interpolate(images, arguments.side))
                loss = torch.nn.functional.cross_entropy(scores, labels.to(device, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()  # waits for the GPU, so that its work does not overlap the measured wait for data
            samples += len(labels)
            if profiler:
                profiler.step()
            step_end = time.monotonic()
    if profiler:
        profiler.export_chrome_trace(arguments.trace)
    return {"samples": samples, "data_wait_seconds": wait_seconds, "loop_seconds": step_end - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--model", default="resnet18", help="one of torchvision's")
    parser.add_argument("--side", type=int, default=128, help="images are scaled to this many pixels on the GPU")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--workers", type=int, default=12)
    parser.add_argument("--steps", type=int, help="stop early")
    parser.add_argument("--trace", metavar="FILE", help="save a profiler trace")
    report = json.dumps(train(parser.parse_args()))
    print(report)
    if path := os.environ.get("BALEFS_BENCH_REPORT"):
        Path(path).write_text(report)


if __name__ == "__main__":
    main()
