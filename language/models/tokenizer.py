"""Text to token ids. No text can produce a special token."""

from collections.abc import Callable
from pathlib import Path

from mnemolog.language.models import layout
from mnemolog.language.models.layout import Manifest

# Text beyond this many characters for each token of the limit is not read. Real text has about four.
_CHARACTERS_PER_TOKEN = 16


class Tokenizer:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._manifest = manifest
        self._template = manifest.template
        pieces = folder / layout.SENTENCEPIECE
        self._split = _sentencepiece(pieces) if pieces.exists() else _tokenizers(folder / layout.TOKENIZER)

    def ids(self, text: str) -> list[int]:
        """Without special tokens, and not yet cut to the model's limit."""
        text = text[: self._manifest.max_tokens * _CHARACTERS_PER_TOKEN].replace("\0", " ")
        text = text.encode(errors="replace").decode()  # both libraries refuse a lone surrogate
        ids = self._split(text.lower() if self._manifest.lowercase else text)
        reserved, unknown = self._template.reserved, self._template.unknown
        return [unknown if id in reserved else id for id in ids]

    def single(self, text: str) -> list[int]:
        return [self._template.start, *self.ids(text)[: self._manifest.max_tokens - 2], self._template.end]

    def pair(self, first: list[int], second: list[int]) -> tuple[list[int], list[int]]:
        """Ids and token types. The longer of the two is cut first."""
        template = self._template
        room = self._manifest.max_tokens - 2 - len(template.between)
        first = first[: max(room // 2, room - len(second))]
        left = [template.start, *first, *template.between]
        right = [*second[: room - len(first)], template.end]
        return left + right, [0] * len(left) + [template.second_type] * len(right)


def _sentencepiece(path: Path) -> Callable[[str], list[int]]:
    from sentencepiece import SentencePieceProcessor

    pieces = SentencePieceProcessor(model_file=str(path))
    # XLM-R numbers each piece one higher than its SentencePiece model does, and the unknown piece 3.
    return lambda text: [id + 1 if id else 3 for id in pieces.encode(text)]


def _tokenizers(path: Path) -> Callable[[str], list[int]]:
    import tokenizers

    loaded = tokenizers.Tokenizer.from_file(str(path)).compile()
    return lambda text: list(loaded.encode(text, add_special_tokens=False).ids)
