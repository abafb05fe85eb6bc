"""ClassAd values as a person would write them: on one line, and in ClassAd's own syntax."""

import re
from typing import Any

import classad2

from healer.expressions import STRING
from healer.model.secrets import redact

_LONGEST = 160
_REAL = re.compile(rf"({STRING})|\b\d\.\d+E[-+]\d+")  # the library prints 7.5 as 7.500000E+00


def shown(result: Any) -> str:
    if isinstance(result, classad2.Value | bool):
        return (result.name if isinstance(result, classad2.Value) else str(result)).lower()
    if isinstance(result, float):
        return f"{result:.10g}"
    if isinstance(result, list):
        return short(f"{{{', '.join(map(shown, result[:_LONGEST]))}}}")
    return short(f'"{result}"' if isinstance(result, str) else repr(result))


def short(expression: str) -> str:
    text = _REAL.sub(
        lambda found: found[1] or repr(float(found[0])), redact(expression)[: 4 * _LONGEST]
    )
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
