"""Turns a module of the asynchronous client into its synchronous twin.

The rules work on text, so that they reach comments and docstrings too. What they cannot express
belongs in `runtime.py`, of which each client has its own.
"""

import re

HAND_WRITTEN = "runtime.py"

RULES = [
    (r"\basync (def|for|with)\b", r"\1"),
    (r"\bawait ", ""),
    (r"\bAsync(?=[A-Z])", ""),
    (r"\basynchronous\b", "synchronous"),
    (r"\b__a(enter|exit|iter)__\b", r"__\1__"),
    (r"\ba(close|closing|read|iter_bytes)\b", r"\1"),
    (r"\basynccontextmanager\b", "contextmanager"),
    (r"\bwebsockets\.asyncio\b", "websockets.sync"),
]


def synchronous(source: str) -> str:
    for pattern, replacement in RULES:
        source = re.sub(pattern, replacement, source)
    return source
