"""An MPI job for RanksTest. Rank 0 prints what the ranks have in common, once they have exchanged large messages."""
import json
import os
import subprocess
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
size = 4 << 20

# Open MPI copies a message of this size straight from the sender's memory, which sibling user namespaces forbid.
message, received = bytes([world.rank]) * size, bytearray(size)
sender = (world.rank - 1) % world.size
world.Sendrecv(message, (world.rank + 1) % world.size, recvbuf=received, source=sender)
assert received == bytes([sender]) * size

status = json.loads(subprocess.check_output(["balefs", "status", "--json", sys.argv[1]]))
with open(os.path.join(sys.argv[1], "file")) as file:
    seen = world.gather((os.readlink("/proc/self/ns/user"), status["pid"], file.read().strip()))
if world.rank == 0:
    namespaces, daemons, contents = (set(column) for column in zip(*seen))
    print(f"{len(seen)} ranks, {len(namespaces)} namespace, {len(daemons)} daemon, {contents}")
