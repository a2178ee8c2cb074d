"""A web server for a guest. Its arguments are an address and a port.

It imports little, since imports are slow under emulation.

/zeros?N   N bytes
/events    one server-sent event, and another once /go has been asked for
/socket    a WebSocket that greets in the same write as its handshake, and echoes
/cookies   sets two
/hang-up   closes the connection with no answer
any other  the request's head, and then lines that say what else it knows

A client that begins with HTTP/2's preface is answered in that, with a trailer.
"""

import _socket
import _thread
import io
import sys

go = _thread.allocate_lock()
go.acquire()
hang_ups = []


class Reader(io.RawIOBase):
    def __init__(self, connection):
        self.readinto = connection.recv_into

    def readable(self):
        return True


def whole(body, headers=b""):
    return b"HTTP/1.1 200 OK\r\n%bContent-Length: %d\r\n\r\n%b" % (headers, len(body), body)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def read_body(file, headers):
    if b"transfer-encoding" not in headers:
        return len(file.read(int(headers.get(b"content-length", 0))))
    length = 0
    while size := len(file.read(int(file.readline(), 16) + 2)) - 2:
        length += size
    return length


def websocket(file, send, key):
    from _sha1 import sha1
    from binascii import b2a_base64

    accept = b2a_base64(sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()).strip()
    head = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    send(head + b"Sec-WebSocket-Accept: %b\r\n\r\n\x81\x05hello" % accept)
    while start := file.read(6):
        data = file.read(start[1] & 127)
        send(bytes([start[0], len(data), *(b ^ start[2 + i % 4] for i, b in enumerate(data))]))


def http2(file, send):
    def frame(kind, flags, stream, payload=b""):
        return len(payload).to_bytes(3) + bytes([kind, flags]) + stream + payload

    file.read(6)
    send(frame(4, 0, bytes(4)))
    while head := file.read(9):
        kind, flags, stream = head[3], head[4], head[5:]
        file.read(int.from_bytes(head[:3]))
        if kind == 4 and not flags:
            send(frame(4, 1, stream))
        elif kind in (0, 1) and flags & 1:
            answer = frame(1, 4, stream, b"\x88") + frame(0, 0, stream, b"over h2")
            send(answer + frame(1, 5, stream, b"\x00\x0bgrpc-status\x010"))


def serve(connection, peer):
    file, send = io.BufferedReader(Reader(connection)), connection.sendall
    while head := list(iter(lambda: file.readline().strip(), b"")):
        method, target, _ = head[0].split()
        path, _, query = target.partition(b"?")
        fields = (line.split(b":", 1) for line in head[1:])
        headers = {name.lower(): value.strip() for name, value in fields}
        length = read_body(file, headers)
        if method == b"PRI":
            return http2(file, send)
        elif path == b"/socket":
            return websocket(file, send, headers[b"sec-websocket-key"])
        elif path == b"/hang-up":
            return hang_ups.append(method)
        elif path == b"/zeros":
            send(whole(bytes(int(query))))
        elif path == b"/events":
            send(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
            send(b"Transfer-Encoding: chunked\r\n\r\n" + chunk(b"data: 1\n\n"))
            go.acquire()
            send(chunk(b"data: 2\n\n") + chunk(b""))
        elif path == b"/go":
            go.release()
            send(whole(b""))
        elif path == b"/cookies":
            send(whole(b"", b"Set-Cookie: own=1\r\nSet-Cookie: glac_token=forged\r\n"))
        else:
            facts = f"length {length}\npeer {peer[0]} {peer[1]}\nhang-ups {len(hang_ups)}\n"
            send(whole(b"\n".join([*head, (facts + _socket.gethostname()).encode()])))


def serve_and_close(connection, peer):
    try:
        connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        serve(connection, peer)
    except ConnectionError:
        pass
    finally:
        connection.close()


address, port = sys.argv[1], int(sys.argv[2])
listener = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
listener.bind((address, port))
listener.listen(1024)
_thread.stack_size(128 << 10)
print("listening", flush=True)
while True:
    descriptor, peer = listener._accept()
    _thread.start_new_thread(serve_and_close, (_socket.socket(fileno=descriptor), peer))
