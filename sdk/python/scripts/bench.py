"""Prints, as JSON, what the SDK adds to a call and how much memory a large copy takes.

It needs GLAC_API_URL and GLAC_API_KEY, and Linux.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx

from glac import Glac, Sandbox

WARM_UP = 20

# The child reads its own peak, since the one in `getrusage` starts from its parent's.
COPY = """
import asyncio, re, sys
from glac import AsyncGlac, Glac

flavour, sandbox, verb, source, target = sys.argv[1:]
files = (AsyncGlac if flavour == "async" else Glac)().sandboxes.handle(sandbox).files
call = getattr(files, verb)(source, target)
if flavour == "async":
    asyncio.run(call)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def median_ms(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The calls take turns, so that a busy machine slows them alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(WARM_UP + rounds):
        for name, call in calls.items():
            began = time.perf_counter()
            call()
            samples[name].append((time.perf_counter() - began) * 1000)
    return {name: round(statistics.median(each[WARM_UP:]), 3) for name, each in samples.items()}


def overhead(url: str, sbx: Sandbox, rounds: int) -> dict[str, float]:
    headers = {"Authorization": f"Bearer {os.environ['GLAC_API_KEY']}"}
    with httpx.Client(headers=headers, trust_env=False, timeout=None) as http:

        def raw() -> object:
            response = http.post(f"{url}/v1/sandboxes/{sbx.id}/run", json={"command": ["true"]})
            return response.raise_for_status().json()

        return median_ms({"sdk_ms": lambda: sbx.run(["true"]), "raw_ms": raw}, rounds)


def peaks(sbx: Sandbox, mib: int, flavour: str) -> dict[str, float]:
    def peak_mib(*copy: str | Path) -> float:
        kib = subprocess.check_output([sys.executable, "-c", COPY, flavour, sbx.id, *copy])
        return round(int(kib) / 1024, 1)

    with tempfile.TemporaryDirectory() as folder:
        local = Path(folder, "large")
        with local.open("wb") as file:
            for _ in range(mib):
                file.write(os.urandom(1 << 20))
        upload = peak_mib("upload", local, "/srv/large")
        local.unlink()
        download = peak_mib("download", "/srv/large", local)
    return {"upload_peak_mib": upload, "download_peak_mib": download}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mib", type=int, nargs="?", default=1024, help="the file's size in MiB")
    parser.add_argument("--rounds", type=int, default=300, help="calls of each kind")
    parser.add_argument("--copy-with", choices=["sync", "async"], default="sync")
    args = parser.parse_args()
    with Glac() as glac, glac.sandboxes.create() as sbx:
        figures = overhead(glac.url, sbx, args.rounds) | peaks(sbx, args.mib, args.copy_with)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
