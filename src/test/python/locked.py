"""Runs a command while some files are open and their pages are locked in memory.

usage: locked.py FILE... -- COMMAND...
"""

import mmap
import subprocess
import sys
from contextlib import ExitStack

MAP_LOCKED = 0x2000

separator = sys.argv.index("--")
with ExitStack() as held:
    for path in sys.argv[1:separator]:
        file = held.enter_context(open(path, "rb"))
        held.enter_context(mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | MAP_LOCKED, mmap.PROT_READ))
    sys.exit(subprocess.call(sys.argv[separator + 1:]))
