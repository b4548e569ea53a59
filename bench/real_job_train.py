"""The training script of real_job.py, which torchrun starts. It is an ordinary script that knows nothing of balefs."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch
import torchvision
from torch import distributed
from torch.utils import data

REPOSITORY = "example/classifier"
EPOCHS = 2


def make_model(width: int) -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(28 * 28, width), torch.nn.ReLU(),
                               torch.nn.Linear(width, 10))


def main() -> None:
    images, hub, checkpoints = map(Path, sys.argv[1:])
    distributed.init_process_group("gloo")
    torch.manual_seed(0)
    snapshot = Path(huggingface_hub.snapshot_download(REPOSITORY, cache_dir=hub, local_files_only=True))
    model = make_model(json.loads((snapshot / "config.json").read_text())["width"])
    model.load_state_dict(safetensors.torch.load_file(snapshot / "model.safetensors"))
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    dataset = torchvision.datasets.ImageFolder(images, torchvision.transforms.PILToTensor())
    sampler = data.DistributedSampler(dataset)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for epoch in range(EPOCHS):
        sampler.set_epoch(epoch)
        for batch, labels in data.DataLoader(dataset, batch_size=128, sampler=sampler, num_workers=1):
            loss = torch.nn.functional.cross_entropy(parallel(batch[:, 0] / 255), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        if distributed.get_rank() == 0:
            torch.save(model.state_dict(), checkpoints / f"epoch-{epoch}.pt")
    (checkpoints / f"losses-{distributed.get_rank()}.json").write_text(json.dumps(losses))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
