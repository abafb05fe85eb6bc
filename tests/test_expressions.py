"""Undefined is never true, and pool text stays text."""

import random

import pytest

from healer.condor import language
from healer.expressions import evaluate, one_of
from healer.model.ad import Ad
from healer.model.secrets import redact


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("Cpus > 1", True),
        ("MY.cpus > 2", False),
        ("Missing > 1", None),
        ('Cpus > "a"', None),
        ("Cpus", None),
        ("time() - Cpus == 98 && CurrentTime == 100", True),
        ('strcat("time()") == "time()"', True),
    ],
)
def test_evaluate(expression, result):
    language.load()
    assert evaluate(expression, Ad(Cpus=2), 100) is result


@pytest.mark.parametrize("size", [0, 1, 16, 17, 200])
def test_one_of_agrees_with_a_set(size):
    chance = random.Random(size)
    names = ["".join(chance.choices('aAbB_@1"\\\u00e9\u00c9', k=4)) for _ in range(size + 50)]
    expression, listed = one_of("Name", names[:size]), {n.encode().lower() for n in names[:size]}
    for name in names:
        assert evaluate(expression, Ad(Name=name), 0) is (name.encode().lower() in listed)
    assert evaluate(expression, Ad(), 0) is not True


def test_secrets_are_cut_off():
    claim = '<10.0.0.1:9618?a=b>#17#3#[Encryption="YES";]0a1b2c3d4e5f'
    assert redact(f"({claim}) eyJhbGciOiJI.eyJp.c2ln.") == "(<10.0.0.1:9618?a=b>#17#3#...) [token]."
