"""Leaves a server listening at the socket that is named, unless one is there already."""

import asyncio
import os
import shutil
import socket
import sys
from pathlib import Path

path = Path(sys.argv[1])
with socket.socket(socket.AF_UNIX) as probe:
    if probe.connect_ex(str(path)) == 0:
        sys.exit()

# Before the fork, so that whoever is waiting is told if it fails.
from glac_code.server import serve  # noqa: E402

path.parent.mkdir(mode=0o700, exist_ok=True)
path.unlink(missing_ok=True)
for left_behind in path.parent.glob("kernel-*"):
    shutil.rmtree(left_behind)
listener = socket.socket(socket.AF_UNIX)
listener.bind(str(path))
listener.listen(socket.SOMAXCONN)
if os.fork():
    os._exit(0)
os.setsid()
os.chdir(path.parent)
with open("log", "w") as log:
    os.dup2(log.fileno(), 1)
    os.dup2(log.fileno(), 2)
asyncio.run(serve(listener))
