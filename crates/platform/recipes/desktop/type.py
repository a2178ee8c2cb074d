#!/usr/bin/python3
"""Types its input, which has characters that are on no key.

xdotool lends such a character a key for an instant, and a busy program looks that key up too late.
So here each keeps its key, until all the other spare keys have had their turn.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from Xlib.display import Display

# Media keys and the like.
SPARE = range(140, 256)
TURN = Path("/run/glac-desktop/next-key")


def keysym(character: str) -> int:
    return ord(character) if ord(character) < 0x100 else 0x1000000 + ord(character)


def batches(text: str, most: int) -> Iterator[tuple[str, set[int]]]:
    start, needed = 0, set[int]()
    for index, character in enumerate(text):
        if not character.isascii():
            if len(needed) == most and keysym(character) not in needed:
                yield text[start:index], needed
                start, needed = index, set()
            needed.add(keysym(character))
    yield text[start:], needed


def settle() -> None:
    """Waits, within reason, until programs have dealt with the keys so far and none is running."""
    deadline, calm = time.monotonic() + 30, 0
    while calm < 5 and time.monotonic() < deadline:
        time.sleep(0.02)
        calm = calm + 1 if Path("/proc/loadavg").read_text().split()[3].startswith("1/") else 0


display = Display()
modifiers = {key for keys in display.get_modifier_mapping() for key in keys}
keys = [key for key in SPARE if key not in modifiers]
held = dict(zip(SPARE, display.get_keyboard_mapping(SPARE.start, len(SPARE)), strict=True))
turn = int(TURN.read_text()) if TURN.exists() else 0
for number, (text, needed) in enumerate(batches(sys.stdin.buffer.read().decode(), len(keys) // 2)):
    if missing := needed - {symbols[0] for symbols in held.values()}:
        for symbol in missing:
            while held[key := keys[turn % len(keys)]][0] in needed:
                turn += 1
            held[key], turn = [symbol, symbol] + [0] * (len(held[key]) - 2), turn + 1
        if number > 0:
            settle()
        display.change_keyboard_mapping(SPARE.start, list(held.values()))
        display.sync()
        TURN.write_text(str(turn))
    subprocess.run(sys.argv[1:], input=text.encode(), check=True)
