from tests.core.conftest import clock, fake
from tests.service.conftest import free_port, healer, start_webhook

__all__ = ["clock", "fake", "free_port", "healer", "start_webhook"]
