"""The base of every answer: JSON with attributes."""

import typing
from collections.abc import Callable
from datetime import datetime
from types import NoneType, UnionType
from typing import Any, NamedTuple

from .errors import BadAnswerError


class Model:
    """An answer. Its class's annotations say which keys become attributes, and of what type.

    A key that is a keyword gains an underscore, so `from` is `from_`.

    These are not dataclasses because defining sixty of those would slow every import.
    """

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw
        """The JSON as it came, with any field that is newer than this package."""
        for name, convert, default in _fields(type(self)):
            try:
                value = raw.get(name.removesuffix("_"))
                if value is not None:
                    value = convert(value)
                elif default:
                    value = default()
                else:
                    raise ValueError("it is missing")
            except (AttributeError, TypeError, ValueError) as error:
                message = f"the answer has no valid `{name}` ({error}); check the server's URL"
                raise BadAnswerError(message) from error
            setattr(self, name, value)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        # Answers end up in logs, where a credential must not.
        names = (field.name for field in _fields(type(self)) if field.name not in ("key", "token"))
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({fields})"


class _Field(NamedTuple):
    name: str
    convert: Callable[[Any], object]
    default: Callable[[], object] | None


_known: dict[type, list[_Field]] = {}


def _fields(model: type) -> list[_Field]:
    if model not in _known:
        hints = typing.get_type_hints(model).items()
        _known[model] = [_Field(name, _converter(hint), _default(hint)) for name, hint in hints]
    return _known[model]


def _options(hint: object) -> tuple[object, ...]:
    is_union = typing.get_origin(hint) in (UnionType, typing.Union)
    return typing.get_args(hint) if is_union else (hint,)


def _converter(hint: object) -> Callable[[Any], object]:
    match [option for option in _options(hint) if option is not NoneType]:
        case [only] if only is datetime:
            return datetime.fromisoformat
        case [only] if typing.get_origin(only) is list:
            item = _converter(typing.get_args(only)[0])
            return lambda values: [item(value) for value in values]
        case [only] if typing.get_origin(only) is dict:
            item = _converter(typing.get_args(only)[1])
            return lambda values: {key: item(value) for key, value in values.items()}
        case [type() as only] if issubclass(only, Model):
            return only
        case _:
            return lambda value: value


def _default(hint: object) -> Callable[[], object] | None:
    if hint is Any or NoneType in _options(hint):
        return NoneType
    kind: Any = typing.get_origin(hint) or hint
    return kind if kind in (list, dict, bool) else None
