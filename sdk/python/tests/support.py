import os
import time
import uuid
from pathlib import Path

REPO = Path(os.environ.get("GLAC_TEST_REPO") or Path(__file__).parents[3])
PATIENCE = 180


def unique():
    """A name that no other test on this server has."""
    return f"py-{uuid.uuid4().hex[:12]}"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def read_until(terminal, marker):
    text = ""
    while marker not in text:
        output = terminal.read(timeout=PATIENCE)
        assert output, f"the terminal ended with no {marker!r} in {text!r}"
        text += output.text
    return text
