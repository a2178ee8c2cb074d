"""The command at the other end of a connection."""

import asyncio
import json
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

# The host keeps 16 MiB of a command's output, and must lose none of an answer.
MAX_OUTPUT_BYTES = 12 << 20
MAX_RESULTS = 10_000
MAX_ERROR_CHARS = 64 << 10


class Caller:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        process = Path("/proc", str(struct.unpack("3i", peer)[0]))
        variables = os.fsdecode((process / "environ").read_bytes()).split("\0")
        self.env = dict(variable.split("=", 1) for variable in variables if "=" in variable)
        self.cwd = os.readlink(process / "cwd")
        self.truncated, self._results = False, 0
        self._reader, self._writer, self._room = reader, writer, MAX_OUTPUT_BYTES

    def has_gone(self) -> bool:
        return self._reader.at_eof()

    async def gone(self) -> None:
        """Returns once the command has been killed."""
        with suppress(ConnectionError):
            await self._reader.read()

    def say(self, line: dict[str, Any]) -> None:
        self._write(_encode(line))

    def show(self, kind: str, value: Any) -> None:
        """Sends a piece of the code's output, or as much of it as there is room for."""
        self._results += kind == "result"
        self.truncated |= self._results > MAX_RESULTS
        if self.truncated:
            return
        line = _encode({kind: value})
        if len(line) > self._room:
            self.truncated = True
            if not isinstance(value, str):
                return
            while len(line) > self._room and value:
                value = value[: len(value) * self._room // len(line)]
                line = _encode({kind: value})
        self._room -= len(line)
        self._write(line)

    def _write(self, line: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(line)


def error_of(name: str, value: str, traceback: str = "") -> dict[str, str]:
    return {
        "name": name[:MAX_ERROR_CHARS],
        "value": value[:MAX_ERROR_CHARS],
        "traceback": traceback[-MAX_ERROR_CHARS:],
    }


def _encode(line: dict[str, Any]) -> bytes:
    return json.dumps(line, ensure_ascii=False).encode(errors="replace") + b"\n"
