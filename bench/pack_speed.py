#!/usr/bin/env python3
"""Times balefs pack beside tar -c, both reading from and writing to the simulated shared filesystem."""

from __future__ import annotations

import argparse
import shutil

import harness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    rounds: list[dict[str, harness.Figures]] = []
    with harness.scratch() as top:
        harness.write_images(top / "server/images", arguments.files)
        with harness.simulated(top / "server") as shared:
            commands: dict[str, list[object]] = {
                "tar -c": ["tar", "-cf", shared.path / "images.tar", "-C", shared.path, "images"],
                "balefs pack": [harness.BALEFS, "pack", shared.path / "images"],
            }
            for _ in range(arguments.rounds):
                rounds.append({})
                for name, command in commands.items():
                    shutil.rmtree(top / "server/images.balefs", ignore_errors=True)
                    harness.forget()
                    before = shared.metadata_requests()
                    rounds[-1][name] = {"files/s": arguments.files / harness.timed(*command),
                                        "source metadata requests": shared.metadata_requests() - before}
    print(harness.SIMULATED, "\n")
    harness.print_medians(rounds)


if __name__ == "__main__":
    main()
