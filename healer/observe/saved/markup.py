"""Takes the text out of a MIME mail or a saved web page. A real parser reads each."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from email import message_from_bytes
from email.parser import BytesHeaderParser
from html.parser import HTMLParser
from typing import cast

from charset_normalizer import from_bytes

from healer.config.files import ENCODINGS
from healer.errors import BadInput

_Parts = Iterator[tuple[str, bytes]]  # the name and content of each

_UNSEEN = {"script", "style", "title", "template"}
_ON_ITS_OWN_LINE = {
    *("p", "div", "pre", "blockquote", "li", "tr", "table", "ul", "ol", "dt", "dd", "hr", "body"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "details", "summary", "html"),
}
_ELEMENTS = _UNSEEN | _ON_ITS_OWN_LINE | {"br", "head", "meta", "span", "code", "tt", "a", "td"}
_SNIFFED = 8192  # bytes


def reader_for(head: bytes) -> Callable[[str, bytes], _Parts] | None:
    """What unwraps a file that begins like this; None if it is plain text."""
    fields = BytesHeaderParser().parsebytes(head.removeprefix(BOM_UTF8))
    if "Content-Type" in fields or "Content-Transfer-Encoding" in fields:
        return _mail
    start, text = _Page(), _decoded(head[:_SNIFFED], None)
    start.feed(text)
    # A part that was cut out of a page has no head, but a break on most of its lines.
    is_page = start.opens_with_markup or start.breaks * 2 > text.count("\n") + 1
    return _page if is_page else None


def _mail(name: str, data: bytes) -> _Parts:
    """Its text, under its date, and then each attachment."""
    try:
        mail = message_from_bytes(data.removeprefix(BOM_UTF8))
        parts = [part for part in mail.walk() if not part.is_multipart()]
    except RecursionError:
        raise BadInput(f"{name}: the mail's parts are nested too deeply.") from None
    bodies = [part for part in parts if not part.get_filename()]
    has_text = any(part.get_content_type() == "text/plain" for part in bodies)
    for part in parts:
        content = cast(bytes, part.get_payload(decode=True))
        is_page = part.get_content_type() == "text/html"
        if file := part.get_filename():
            yield f"{name}/{file}", content
        elif not (is_page and has_text):  # the same text again
            text = _decoded(content, part.get_content_charset())
            yield name, f"Date: {mail['Date'] or ''}\n\n{_text(text) if is_page else text}".encode()


def _page(name: str, data: bytes) -> _Parts:
    yield name, _text(_decoded(data, None)).encode()


def _decoded(data: bytes, charset: str | None) -> str:
    try:
        return data.decode(charset, "replace") if charset else data.decode("utf-8-sig")
    except (LookupError, UnicodeError):
        return str(from_bytes(data, cp_isolation=ENCODINGS).best() or data.decode("latin-1"))


def _text(page: str) -> str:
    parser = _Page()
    parser.feed(page)
    parser.close()
    return "".join(parser.pieces)


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.breaks = 0
        self.opens_with_markup = self._begun = self._unseen = self._after_break = False

    def handle_decl(self, decl: str) -> None:
        self.opens_with_markup |= decl.lower().startswith("doctype html")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.opens_with_markup |= tag in _ELEMENTS and not self._begun
        self._begun, self._unseen = True, tag in _UNSEEN
        if tag == "br":
            self.pieces.append("\n")
            self.breaks += 1
            self._after_break = True
        elif not tag.replace("-", "").isalnum() and "." in tag:  # an address: <cm.example:9618>
            self.pieces.append(self.get_starttag_text() or "")
        self._part(tag)

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        self._part(tag)

    def handle_data(self, data: str) -> None:
        # A line end in the source that follows a break is the same line end.
        data = data.removeprefix("\r").removeprefix("\n") if self._after_break else data
        self._after_break, self._begun = False, self._begun or bool(data.strip())
        if data and not self._unseen:
            self.pieces.append(data)

    def _part(self, tag: str) -> None:
        if tag in ("td", "th"):
            self.pieces.append(" ")
        elif tag in _ON_ITS_OWN_LINE:
            self.pieces += "\n" * bool(self.pieces and not self.pieces[-1].endswith("\n"))
            self._after_break = True
