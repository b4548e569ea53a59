"""The wrapper around a job's sampler."""

from __future__ import annotations

import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar, Union

from balefs._feeder import Feeder

Item = TypeVar("Item")
AnyPath = Union[str, bytes, "os.PathLike[str]"]
SamplePaths = Union[AnyPath, Iterable[AnyPath]]


class PlannedSampler(Generic[Item]):
    """Yields exactly what `sampler` yields, while `balefs plan` reads the files of the coming samples into memory.

    sampler: any sampler or batch sampler. Its other attributes, such as `set_epoch`, are this object's too.
    root: the dataset's directory. If that directory is not on a balefs mount, this class does nothing.
    paths: a sequence or a function that gives the path of the sample with an index, or all of that sample's paths.
        A path is absolute, relative to `root`, or relative to the working directory.
    """

    _sampler: Iterable[Item]
    _root: str
    _paths: Sequence[SamplePaths] | Callable[[Any], SamplePaths]

    def __init__(self, sampler: Iterable[Item], root: AnyPath,
                 paths: Sequence[SamplePaths] | Callable[[Any], SamplePaths]) -> None:
        if isinstance(paths, (str, bytes)) or not (callable(paths) or hasattr(paths, "__getitem__")):
            raise TypeError(f"paths must be a sequence of paths or a function of an index, not {type(paths).__name__}")
        vars(self).update(_sampler=sampler, _root=os.path.abspath(os.fsdecode(root)), _paths=paths)

    def __getattr__(self, name: str) -> Any:
        # Copying and unpickling ask for special names before the object has a sampler.
        if name.startswith("__") or name == "_sampler":
            raise AttributeError(name)
        return getattr(self._sampler, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._sampler, name, value)

    def __len__(self) -> int:
        return len(self._sampler)  # type: ignore[arg-type]  # a sampler without a length raises its own TypeError

    def __iter__(self) -> Iterator[Item]:
        items = iter(self._sampler)
        if not _is_on_balefs(self._root):
            if not os.path.isdir(self._root):
                warnings.warn(f"root is {self._root}, which is not a directory, so there is no read plan", stacklevel=2)
            return items
        launcher = shutil.which("balefs")
        if launcher is None:
            warnings.warn(f"the balefs command is not on the PATH, so {self._root} is read without a plan",
                          stacklevel=2)
            return items
        return self._with_plan(items, [launcher, "plan", self._root])

    def _with_plan(self, items: Iterator[Item], command: list[str]) -> Iterator[Item]:
        # The feeder starts after the first item, because that is when a sampler draws its seed or asks other ranks.
        for first in items:
            with Feeder(command, self._lines(items)):
                yield first
                yield from items
            return

    def _lines(self, items: Iterator[Item]) -> Iterator[bytes]:
        for item in items:
            for index in item if isinstance(item, list) else [item]:
                found = self._paths(index) if callable(self._paths) else self._paths[index]
                for path in [found] if isinstance(found, (str, bytes, os.PathLike)) else found:
                    line = os.fsencode(path)
                    if b"\n" not in line:
                        yield line + b"\n"


def _is_on_balefs(path: str) -> bool:
    try:
        device = os.stat(path).st_dev
        with open("/proc/self/mountinfo", "rb") as mounts:
            return any(line.split()[2] == b"%d:%d" % (os.major(device), os.minor(device))
                       and b" - fuse.balefs " in line for line in mounts)
    except OSError:
        return False
