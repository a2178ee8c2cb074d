"""The parts that do no I/O, on seeded random input."""

import random
from itertools import pairwise

import pytest

from glac import ApiError, BrokenConnectionError, GlacError, Output, UnreachableError
from glac._cursors import CodeCursor
from glac._retry import HEALTHY, LONGEST_DELAY, Retry
from glac._text import Lines, OutputDecoder, Tail


def generators():
    return map(random.Random, range(200))


def some_bytes(rng):
    parts = [b"a", b"\n", b"\r", b" ", b"\xff", b"\xe6\x97", *(c.encode() for c in "é日\u2028🧊")]
    return b"".join(rng.choices(parts, k=rng.randrange(60)))


def spans(rng, length):
    return list(pairwise(sorted({0, length, *(rng.randint(0, length) for _ in range(8))})))


def test_lines_do_not_depend_on_where_the_pieces_end():
    for rng in generators():
        data, lines = some_bytes(rng), Lines()
        got = [line for start, end in spans(rng, len(data)) for line in lines.feed(data[start:end])]
        *whole, rest = data.split(b"\n")
        assert (got, lines.rest) == ([line for line in whole if line.strip()], rest)


def test_text_does_not_depend_on_pieces_interleaving_or_overlap():
    for rng in generators():
        streams = {"stdout": some_bytes(rng), "stderr": some_bytes(rng)}
        queues = {name: [d[a:b] for a, b in spans(rng, len(d))] for name, d in streams.items()}
        decoder, pieces = OutputDecoder(0), []
        while names := [name for name, queue in queues.items() if queue]:
            name = rng.choice(names)
            data, offset = queues[name].pop(0), decoder.position
            pieces.append(decoder.feed(name, offset, data[: rng.randint(0, len(data))]))
            pieces.append(decoder.feed(name, offset, data))
        pieces = [*filter(None, pieces), *decoder.finish()]
        for name, data in streams.items():
            own = [piece for piece in pieces if piece.stream == name]
            assert b"".join(piece.data for piece in own) == data
            assert "".join(piece.text for piece in own) == data.decode(errors="replace")


def test_a_tail_is_exactly_the_end():
    for rng in generators():
        data, limit = some_bytes(rng), rng.randint(1, 100)
        tail = Tail(limit)
        for start, end in spans(rng, len(data)):
            tail.add(Output("stdout", start, data[start:end], ""))
        assert (tail.of("stdout"), tail.truncated) == (data[-limit:], len(data) > limit)


def test_replayed_lines_of_code_are_given_once():
    end = {"end": {"timed_out": False, "restarted": False, "truncated": False}}
    for rng in generators():
        lines = [{rng.choice(["stdout", "stderr", "newer"]): f"{n},"} for n in range(10)]
        cursor, items = CodeCursor("sbx", {}), []
        for connection in [*(lines[: rng.randint(0, 10)] for _ in range(4)), [*lines, end]]:
            cursor.request()
            items += [item for line in connection for item in cursor.take(line)]
        assert items == [item for line in lines for item in line.items() if item[0] != "newer"]
        assert cursor.result().stdout == "".join(line.get("stdout", "") for line in lines)


def busy(retry_after):
    error = ApiError("busy")
    error.retryable, error.retry_after = True, retry_after
    return error


def test_an_outage_is_waited_out_for_the_patience_and_no_longer():
    for rng in generators():
        patience, clock = rng.uniform(0, 40), Clock()
        retry = Retry(repeatable=True, patience=patience, server_seen=True, clock=clock)
        errors = [UnreachableError(), BrokenConnectionError(), busy(None), busy(2)]
        with pytest.raises(GlacError):
            while True:
                error = rng.choice(errors)
                delay = retry.delay_after(error)
                assert 0 < delay - (error.retry_after or 0) <= LONGEST_DELAY
                clock.now += delay
        assert patience - 2 - LONGEST_DELAY <= clock.now <= patience


def test_a_connection_that_lasted_begins_a_new_outage():
    clock = Clock()
    retry = Retry(repeatable=True, patience=1, server_seen=True, clock=clock)
    for _ in range(100):
        clock.now += retry.delay_after(BrokenConnectionError()) + HEALTHY + 1
    assert retry.breaks == 100


class Clock:
    now = 0

    def __call__(self):
        return self.now
