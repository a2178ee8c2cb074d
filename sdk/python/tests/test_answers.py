"""Errors, and answers that this package does not expect."""

import os
import pickle
from datetime import datetime

import pytest
from proxy import answer, refusal

from glac import (
    ApiError,
    BadAnswerError,
    ConflictError,
    InvalidRequestError,
    UnauthorizedError,
)


def test_a_refusal_has_all_its_facts_and_survives_pickling(glac):
    with pytest.raises(InvalidRequestError, match="at least 1") as caught:
        glac.sandboxes.create(limits={"vcpus": 0})
    error = pickle.loads(pickle.dumps(caught.value))
    facts = error.code, error.status, error.field, error.retryable
    assert facts == ("invalid_field", 400, "limits.vcpus", False)
    assert error.request_id


def test_a_wrong_key_is_unauthorized(connect):
    with pytest.raises(UnauthorizedError):
        connect(key="wrong").project()


@pytest.mark.parametrize(("status", "kind"), [(409, ConflictError), (418, ApiError)])
def test_an_unknown_code_gets_the_class_of_its_status(flaky, proxy, status, kind):
    proxy.fail("", refusal(status, "brand_new", retryable=False))
    with pytest.raises(ApiError) as caught:
        flaky.project()
    assert (type(caught.value), caught.value.code) == (kind, "brand_new")


def test_new_fields_and_values_are_kept(flaky, sbx, proxy):
    proxy.fail("", answer(200, sbx.refresh().raw | {"status": "migrating", "gpu": {"count": 2}}))
    info = flaky.sandboxes.get(sbx.id).info
    assert (info.status, info.raw["gpu"]) == ("migrating", {"count": 2})


def test_new_kinds_of_event_and_of_line_break_no_stream(flaky, proxy):
    event = {"id": "1", "type": "cube.hatched", "at": "2030-01-01T00:00:00.123456789Z"}
    event |= {"sandbox": "sbx", "data": {"cause": "warmth", "name": "a\u2028b\x85c"}}
    proxy.fail("/events", answer(200, [{"heartbeat": True}, event]))
    first = next(flaky.events.follow())
    assert (first.type, first.data.name, first.at.year) == ("cube.hatched", "a\u2028b\x85c", 2030)

    lines = [{"note": 1}, {"offset": 0, "stream": "fd3", "data": "aGk="}]
    proxy.fail("/output", answer(200, [*lines, {"exit": {"exit_code": 0, "timed_out": False}}]))
    output = flaky.sandboxes.handle("sbx").commands.handle("exe").output()
    assert [(piece.stream, piece.text) for piece in output] == [("fd3", "hi")]


@pytest.mark.parametrize(
    "foreign",
    [answer(200, b"<html>"), answer(200, {"hello": 1}), answer(404, b"no"), answer(302, b"")],
)
def test_an_answer_from_something_else_says_to_check_the_url(flaky, proxy, foreign):
    proxy.fail("", foreign)
    with pytest.raises(BadAnswerError, match="check the server's URL"):
        flaky.project()


@pytest.mark.parametrize("name", ["", ".", "..", None])
def test_a_name_that_would_change_the_route_is_not_sent(flaky, proxy, name):
    with pytest.raises(ValueError, match="no id or name"):
        flaky.snapshots.delete(name)
    assert not proxy.seen("")


def test_a_name_stays_within_its_segment(flaky, proxy):
    with pytest.raises(ApiError):
        flaky.snapshots.get("../project?x#y")
    assert proxy.seen("")[0].line == "GET /v1/snapshots/..%2Fproject%3Fx%23y"


def test_values_that_json_cannot_carry_are_refused_by_their_cause(sbx):
    with pytest.raises(ValueError, match="time zone"):
        sbx.update(expires_at=datetime(2100, 1, 1))
    with pytest.raises(TypeError, match="bytes"):
        sbx.run(b"true")


def test_no_key_or_token_shows_in_a_repr(glac, sbx):
    token = sbx.token(["files"])
    assert token.token not in repr(token)
    assert os.environ["GLAC_API_KEY"] not in repr(glac) + repr(sbx)
