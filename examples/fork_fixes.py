"""Tries several fixes at once, each in a fork of one sandbox, and keeps the one that works.

pip install ./sdk/python
python examples/fork_fixes.py
"""

import asyncio
import sys

from glac import AsyncGlac, AsyncSandbox

SOURCE = """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
"""

TEST = """\
from stats import median
assert median([3, 1, 2]) == 2
assert median([4, 1, 3, 2]) == 2.5
"""

# A model would propose these.
BUG = "ordered[middle]"
FIXES = [
    "ordered[middle - 1]",
    "(ordered[middle] + ordered[~middle]) / 2",
    "(ordered[middle] + ordered[middle - 1]) / 2",
]


async def passes(sbx: AsyncSandbox) -> bool:
    result = await sbx.run(["python3", "-B", "test_stats.py"], cwd="/app", timeout_ms=60_000)
    return result.exit_code == 0


async def try_fix(sbx: AsyncSandbox, fix: str) -> bool:
    source = await sbx.files.read("/app/stats.py")
    await sbx.files.write("/app/stats.py", source.replace(BUG, fix))
    return await passes(sbx)


async def find_fix(sbx: AsyncSandbox) -> AsyncSandbox | None:
    """A fork in which the test passes. The other forks are deleted, even after an error."""
    forks = await sbx.fork(len(FIXES))
    winner = None
    try:
        verdicts = await asyncio.gather(*map(try_fix, forks, FIXES))
        for fork, fix, passed in zip(forks, FIXES, verdicts, strict=True):
            print(f"{fix}: {'passes' if passed else 'fails'}")
            if passed and winner is None:
                winner = fork
        return winner
    finally:
        await asyncio.gather(*(fork.delete() for fork in forks if fork is not winner))


async def main() -> None:
    async with AsyncGlac() as glac:
        async with await glac.sandboxes.create() as sbx:
            # Whatever is slow, such as cloning and installing, is done once, before the fork.
            await sbx.files.write("/app/stats.py", SOURCE)
            await sbx.files.write("/app/test_stats.py", TEST)
            print(f"before: {'passes' if await passes(sbx) else 'fails'}")
            winner = await find_fix(sbx)
        if winner is None:
            sys.exit("no fix passed")
        # The fork outlives its source, and the work carries on in it.
        async with winner:
            print(f"kept {winner.id}:\n{await winner.files.read('/app/stats.py')}")


if __name__ == "__main__":
    asyncio.run(main())
