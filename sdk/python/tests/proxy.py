"""A TCP proxy to the test server, which misbehaves on chosen requests."""

import json
import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

REQUEST_LINE = re.compile(rb"([A-Z]+ \S+) HTTP/1\.1\r\n")


@dataclass
class Cut:
    """Closes the connection once this many bytes of the answer's body have passed.

    At zero the server has acted, and the client sees not even the headers.
    """

    after: int


CUT_BEFORE = object()
CUT_AFTER = Cut(0)


def answer(status, body, **headers):
    """An answer in the server's place. A list is sent as JSON lines."""
    if not isinstance(body, bytes):
        lines = body if isinstance(body, list) else [body]
        body = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()
    headers |= {"Content_Length": len(body), "Connection": "close"}
    head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body


def refusal(status=503, code="no_capacity", retryable=True, **headers):
    error = {"code": code, "message": f"injected {code}", "retryable": retryable}
    return answer(status, {"error": error}, **headers)


@dataclass
class Seen:
    line: str
    head: str
    at: float


class Proxy:
    def __init__(self, url):
        target = urlsplit(url)
        self._target = target.hostname, target.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._faults, self._seen, self._sockets = [], [], set()
        self._lock = threading.Lock()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def fail(self, pattern, *faults):
        """Uses each fault on one of the next requests whose method and target match."""
        with self._lock:
            self._faults += [(pattern, fault) for fault in faults]

    @property
    def unused(self):
        return len(self._faults)

    def seen(self, pattern):
        return [each for each in self._seen if re.search(pattern, each.line)]

    def cut_all(self):
        with self._lock:
            for each in self._sockets:
                shut(each)

    def close(self):
        shut(self._listener)
        self._acceptor.join()
        self._listener.close()
        self.cut_all()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                with self._lock:
                    self._sockets.add(client)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, socket.create_connection(self._target) as server:
            for each in client, server:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            cuts = []
            answers = threading.Thread(target=relay, args=[server, client, cuts], daemon=True)
            answers.start()
            with suppress(OSError):
                self._forward(client, server, cuts)
            shut(server)
            answers.join()
            with self._lock:
                self._sockets.discard(client)

    def _forward(self, client, server, cuts):
        # Clients wait for each answer, so a request begins where a read does.
        while data := client.recv(1 << 16):
            fault = self._fault_for(data)
            if fault is CUT_BEFORE:
                return
            if isinstance(fault, bytes):
                client.sendall(fault)
                while client.recv(1 << 16):
                    pass
                return
            if fault:
                cuts.append(fault)
            server.sendall(data)

    def _fault_for(self, data):
        if not (match := REQUEST_LINE.match(data)):
            return None
        line, head = match[1].decode(), data.partition(b"\r\n\r\n")[0].decode()
        with self._lock:
            self._seen.append(Seen(line, head, time.monotonic()))
            for index, (pattern, _) in enumerate(self._faults):
                if re.search(pattern, line):
                    return self._faults.pop(index)[1]
        return None


def relay(server, client, cuts):
    room = None
    with suppress(OSError):
        while data := server.recv(1 << 16):
            if cuts and room is None:
                room = cuts[0].after and data.index(b"\r\n\r\n") + 4 + cuts[0].after
            client.sendall(data[:room])
            if room is not None and (room := room - len(data)) <= 0:
                break
    shut(client)


def shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
