"""The model as JSON, for everything that is stored."""

import json
from functools import cache
from typing import Any, TypeVar

from healer.model.ad import Ad

T = TypeVar("T")


@cache
def _converter() -> Any:
    from cattrs.preconf.json import make_converter

    converter = make_converter(omit_if_default=True)
    converter.register_unstructure_hook(Ad, dict)
    converter.register_structure_hook(Ad, lambda value, _: Ad(value))
    return converter


def plain(value: Any) -> Any:
    return _converter().unstructure(value)


def typed(value: Any, kind: type[T]) -> T:
    result: T = _converter().structure(value, kind)
    return result


def dumps(value: Any) -> str:
    return json.dumps(plain(value), separators=(",", ":"))


def loads(text: str, kind: type[T]) -> T:
    return typed(json.loads(text), kind)
