"""Takes requests, and hands each to its context."""

import asyncio
import json
import socket
from contextlib import closing
from typing import Any

from glac_code.caller import Caller
from glac_code.context import Context

VERSION = 1
MAX_CONTEXTS = 32
MAX_REQUEST_BYTES = 8 << 20


class Server:
    def __init__(self) -> None:
        self.contexts: dict[str, Context] = {}

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            if line := await reader.readline():
                caller = Caller(reader, writer)
                caller.say(await self.answer(json.loads(line), caller))

    async def answer(self, request: dict[str, Any], caller: Caller) -> dict[str, Any]:
        """Gives the last line."""
        op, name = request["op"], request.get("context", "default")
        if request["version"] != VERSION:
            return {"refused": "the sandbox's image is too old; run `glac setup glac/code`"}
        if op == "list":
            return {"contexts": [self.contexts[name].describe() for name in sorted(self.contexts)]}
        if name not in self.contexts:
            if op not in ("run", "warm") or request.get("must_exist"):
                return {"missing": f'there is no context "{name}"; running code in one makes it'}
            if len(self.contexts) >= MAX_CONTEXTS:
                return {"refused": f"a sandbox has {MAX_CONTEXTS} contexts at most; delete one"}
            self.contexts[name] = Context(name)

        context = self.contexts[name]
        match op:
            case "run":
                code, timeout_ms, chdir = request["code"], request["timeout_ms"], request["chdir"]
                chdir |= request.get("chdir_first", False) and not context.has_been_used()
                if request.get("greets"):
                    caller.say({"stdout": ""})
                return {"end": await context.run(caller, code, timeout_ms, chdir)}
            case "warm":
                return await context.warm(caller)
            case "interrupt":
                context.interrupt()
                return {"context": context.describe()}
            case "delete":
                await self.contexts.pop(name).close()
                return {"deleted": name}
        raise ValueError(op)


async def serve(listener: socket.socket) -> None:
    server = Server().converse
    async with await asyncio.start_unix_server(server, sock=listener, limit=MAX_REQUEST_BYTES):
        await asyncio.Future()
