from tests.core.conftest import clock, fake
from tests.service.conftest import healer

__all__ = ["clock", "fake", "healer"]
