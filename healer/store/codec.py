"""The model as JSON, for everything that is stored."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from healer.model.ad import Ad
from healer.model.outcomes import Outcome

T = TypeVar("T")


@cache
def _converter() -> Any:
    from cattrs.preconf.json import make_converter

    converter = make_converter(omit_if_default=True)
    converter.register_unstructure_hook(Ad, dict)
    converter.register_structure_hook(Ad, lambda value, _: Ad(value))
    converter.register_structure_hook(
        Outcome, _with_defaults(converter.get_structure_hook(Outcome))
    )
    return converter


def _with_defaults(structure: Callable[[Any, Any], T]) -> Callable[[Any, Any], T]:
    """A named tuple is stored as a list, which lacks the fields that were added later."""

    def padded(values: list[Any], kind: Any) -> T:
        later = (kind._field_defaults[name] for name in kind._fields[len(values) :])
        return structure([*values, *later], kind)

    return padded


def plain(value: Any) -> Any:
    return _converter().unstructure(value)


def typed(value: Any, kind: type[T]) -> T:
    result: T = _converter().structure(value, kind)
    return result


def dumps(value: Any) -> str:
    return json.dumps(plain(value), separators=(",", ":"))


def loads(text: str, kind: type[T]) -> T:
    return typed(json.loads(text), kind)
