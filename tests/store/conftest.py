from tests.core.conftest import clock, fake

__all__ = ["clock", "fake"]
