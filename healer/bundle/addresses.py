"""Stand-ins for IP addresses. Each keeps its class, because findings depend on that."""

import re
from collections import Counter
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_EVERYONES = ("0.0.0.0", "127.0.0.1", "127.0.1.1", "::", "::1")
# An address's class, and where its stand-in comes from. Those for public addresses are not routed.
_CLASSES = [
    (ip_network(real), ip_network(stand_in))
    for real, stand_in in {
        "127.0.0.0/8": "127.255.0.0/16",
        "10.0.0.0/8": "10.240.0.0/12",
        "172.16.0.0/12": "172.30.0.0/15",
        "192.168.0.0/16": "192.168.128.0/17",
        "169.254.0.0/16": "169.254.128.0/17",
        "100.64.0.0/10": "100.126.0.0/15",
        "fe80::/10": "fe80::ffff:0/112",
        "fc00::/7": "fdff::/64",
    }.items()
]
_PUBLIC = {4: ip_network("44.128.0.0/16"), 6: ip_network("2d00::/64")}
_RESERVED = {4: ip_network("198.18.0.0/15"), 6: ip_network("2001:db8:ffff::/64")}


class Addresses:
    def __init__(self) -> None:
        self._addresses: dict[IPv4Address | IPv6Address, str] = {}
        self._issued: Counter[object] = Counter()

    def as_label(self, label: str) -> str | None:
        """With NO_DNS, a host is named by its address, in dashes. None for any other label."""
        dotted = re.fullmatch(r"\d+(-\d+){3}", label)
        stand_in = self.stand_in(label.replace("-", ".") if dotted else label)
        return None if stand_in in (None, "0.0.0.0") else str(stand_in).replace(".", "-")

    def stand_in(self, text: str) -> str | None:
        """None if the text only looks like an address."""
        try:
            address = ip_address(text.replace("-", ":"))
        except ValueError:
            return "0.0.0.0" if "." in text else None
        if str(address) in _EVERYONES:
            return text
        if address not in self._addresses:
            other = (_PUBLIC if address.is_global else _RESERVED)[address.version]
            block = next((block for real, block in _CLASSES if address in real), other)
            stand_in = address
            while stand_in == address or stand_in in self._addresses:
                self._issued[block] += 1
                stand_in = block[self._issued[block] % block.num_addresses]
            self._addresses[address] = str(stand_in)
        return self._addresses[address].replace(":", "-" if "-" in text else ":")
