"""Opens a file as text, in the encoding that its bytes show."""

import codecs
import io
import re
from typing import BinaryIO

from mnemolog.schemas.errors import InvalidRequest

SAMPLE_BYTES = 256 * 1024

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    ("\ufeff".encode("gb18030"), "gb18030"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Office document: save the sheet as CSV",
    b"\x1f\x8b": "compressed: unpack it first",
    b"%PDF-": "a PDF",
}
_HIGH = re.compile(rb"[\x80-\xff]")
_INSIDE_A_WORD = re.compile(r"(?<=[A-Za-z])[^\x00-\x7f](?=[A-Za-z])")
# Kana and private characters: what Big5 and Shift JIS turn into when they are read as GBK.
_NOT_CHINESE = re.compile("[\u3040-\u30ff\ue000-\uf8ff]")

# Bytes that do not decode become this lone surrogate, so that only their own row is refused.
UNDECODED = "\udcff"
codecs.register_error("mnemolog.mark", lambda error: (UNDECODED, getattr(error, "end", 0)))


class Text:
    """A file's text, with every kind of line end as `\\n`. It can be read again unless it is a pipe."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        if isinstance(file, io.TextIOBase):
            raise InvalidRequest('the file is open as text: give its path, or open it with "rb"')
        self._file = file
        self._origin = file.tell() if file.seekable() else None
        self._first = file.read(SAMPLE_BYTES)
        for mark, what in _NOT_TEXT.items():
            if self._first.startswith(mark):
                raise InvalidRequest(f"the file is not text, but {what}")
        marked = next((name for mark, name in _MARKS if self._first.startswith(mark)), None)
        self.encoding = marked or encoding or _wide(self._first) or _narrow(self._sample())
        self.bytes_read = 0
        self.head = self._ahead = ""
        self._ended = False
        self._begin()

    def rewind(self) -> bool:
        if self._origin is None:
            return False
        self._file.seek(self._origin + len(self._first))
        self._begin()
        return True

    def read(self) -> str:
        """The next piece of `head` and what follows it; empty at the end."""
        piece, self._ahead = self._ahead, ""
        while not piece and not self._ended:
            raw = self._file.read(SAMPLE_BYTES)
            self.bytes_read += len(raw)
            self._ended = not raw
            piece = self._decoder.decode(raw, final=self._ended)
        return piece

    def _begin(self) -> None:
        try:
            "a".encode(self.encoding)
            decoder = codecs.getincrementaldecoder(self.encoding)("mnemolog.mark")
            self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
            self._ended = len(self._first) < SAMPLE_BYTES and self._origin is not None
            self.head = self._ahead = self._decoder.decode(self._first, final=self._ended).lstrip("\ufeff")
        except (LookupError, ValueError):
            raise InvalidRequest(
                "encoding: must name this file's, such as utf-8, utf-16-le or big5"
            ) from None
        self.bytes_read = len(self._first)

    def _sample(self) -> bytes:
        """Bytes from the first that is not ASCII, however far in that is."""
        sample = self._first
        if self._origin is not None:
            while sample and sample.isascii():
                sample = self._file.read(SAMPLE_BYTES)
            sample += self._file.read(SAMPLE_BYTES)
            self._file.seek(self._origin + len(self._first))
        found = _HIGH.search(sample)
        return sample[max(found.start() - 1, 0) :] if found else b""


def _wide(sample: bytes) -> str | None:
    """UTF-16 with no mark: its ASCII, if only commas and line ends, puts zeros on one side."""
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) < max(len(sample) / 200, 4) or min(even, odd) * 4 > max(even, odd):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _narrow(sample: bytes) -> str:
    def tried(encoding: str) -> tuple[str, str, int]:
        text = codecs.getincrementaldecoder(encoding)("mnemolog.mark").decode(sample)
        return text, re.sub(f"[\x00-\x7f{UNDECODED}]", "", text), text.count(UNDECODED)

    _, good, bad = tried("utf-8")
    # Other encodings make valid UTF-8 only by chance, and far less often than not.
    if len(good) >= bad:
        return "utf-8"
    text, good, bad = tried("gb18030")
    common = len(good.encode("gb2312", "ignore")) // 2
    odd = bad + len(_NOT_CHINESE.findall(good))
    in_words = len(_INSIDE_A_WORD.findall(text))
    if good and common >= 0.5 * len(good) and odd <= 0.03 * len(good) and in_words <= 0.5 * len(good):
        return "gb18030"
    # Western text has its accents one or two at a time.
    high = len(_HIGH.findall(sample))
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}|(?:[\x80-\xff][\x40-\xff]){3,}", sample)))
    if in_runs <= 0.3 * high and tried("cp1252")[2] <= 0.03 * high:
        return "cp1252"
    raise InvalidRequest(
        "the file is not UTF-8, UTF-16, GBK or Windows-1252: name its encoding with --encoding"
    )
