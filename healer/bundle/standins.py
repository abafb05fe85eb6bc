"""Consistent stand-ins for addresses, for names, and for every word that is not known to be safe.

Names are replaced label by label, so that a short name stays the first part of its full one, and a
group stays the prefix of its users.
"""

import re
from collections import Counter
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from healer.bundle import vocabulary
from healer.model.words import redact

_V4 = r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)"
# In an address's `addrs=`, IPv6 is written with dashes.
_V6 = r"(?<=\[)[0-9a-f]*-[0-9a-f-]+(?=\])|(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}(?![\w.])"
_NAME = re.compile(r"\w[\w-]*(?:\.\w[\w-]*)*")
_PIECE = re.compile(rf"%[0-9a-f]{{2}}|(?P<ip>{_V4}|{_V6})|(?P<name>{_NAME.pattern})", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,12}(?:\.\d{1,9}){0,2}s?|\d{4}-\d\d-\d\d(?:T\d\d)?|\d\dZ")
_HTCONDORS = re.compile(
    r"(?:slot|vm|data|backfill)\d+(?:_\d+)?|(?:[a-z]+|\d+)_\d+_[0-9a-f]{4}(?:_\d+)?|(?i:x86_64|ipv[46])"
)
_BUILT_IN = re.compile(
    r"(?:slot|vm|data|backfill|glidein_)\d+(?:_\d+)?|DedicatedScheduler|NEGOTIATOR|condor|condor_pool"
    r"|unauthenticated|unmapped|(?:execute|submit|negotiator)-side|matchsession|family|parent|child"
    r"|localhost|localdomain|none"
)
_NOT_A_HOST = re.compile(r"(?i:my|target|negotiator)\.\w+|\w+\.(?:cpp|old|std|pvm)|\w+Log\.\w+")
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


class StandIns:
    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        self._addresses: dict[IPv4Address | IPv6Address, str] = {}
        self._identities: set[str] = set()
        self._issued: Counter[object] = Counter()
        self._texts: dict[str, str] = {}

    def name(self, text: str, role: str = "host") -> str:
        """Text that names a host or a user, even if it is an ordinary word. Do these first."""
        return _PIECE.sub(lambda piece: self._piece(piece, role), redact(text))

    def text(self, text: str) -> str:
        if text not in self._texts:
            self._texts[text] = self.name(text, role="")
        return self._texts[text]

    def _piece(self, piece: re.Match[str], role: str) -> str:
        word, before = piece[0], piece.string[max(0, piece.start() - 6) : piece.start()]
        if piece["ip"]:
            return self._address(word) or _NAME.sub(lambda part: self._word(part[0]), word)
        if not piece["name"]:
            return word
        if piece.string.startswith("@", piece.end()):
            return self._dotted(word, "user")
        if before.endswith("@"):
            return self._dotted(word, "domain" if role == "user" else "host")
        if before.endswith(("alias=", "<")) and not word[0].isdigit():
            return self._dotted(word, "host")
        if _NUMBER.fullmatch(word):
            return word
        if role and "?" not in piece.string[: piece.start()]:
            return self._dotted(word, role)
        if "." in word and not _NOT_A_HOST.fullmatch(word):
            return self._dotted(word, "host")
        return ".".join(map(self._word, word.split(".")))

    def _dotted(self, name: str, role: str) -> str:
        labels = name.split(".")
        roles = [role] + ["domain" if role == "host" else role] * (len(labels) - 1)
        stand_ins = []
        for label, its_role in zip(labels, roles, strict=True):
            built_in = _BUILT_IN.fullmatch(label)
            if not built_in and its_role != "domain" and not label.isdigit():
                self._identities.add(label)
            stand_ins.append(label if built_in else self._label(label, its_role))
        return ".".join(stand_ins)

    def _word(self, word: str) -> str:
        lower, known = word.lower(), vocabulary.known()
        if word in self._identities and lower not in vocabulary.of_messages():
            return self._label(word, "host")
        command = word.isupper() and "_" in word and known.issuperset(lower.split("_"))
        safe = lower in known or command or _NUMBER.fullmatch(word) or _HTCONDORS.fullmatch(word)
        return word if safe or _BUILT_IN.fullmatch(word) else self._label(word, "word")

    def _label(self, label: str, role: str) -> str:
        if label.lower() not in self._labels:
            self._issued[role] += 1
            # The dash keeps a stand-in from being some real "host1" or "user2".
            self._labels[label.lower()] = f"{role}-x{self._issued[role]}"
        return self._labels[label.lower()]

    def _address(self, text: str) -> str | None:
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
