from tests.service.conftest import free_port, healer, start_webhook
from tests.service.test_page import page

__all__ = ["free_port", "healer", "page", "start_webhook"]
