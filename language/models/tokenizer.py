"""Text to token ids. No text can produce a special token."""

from pathlib import Path

from mnemolog.language.models import layout
from mnemolog.language.models.layout import Manifest

# Text beyond this many characters for each token of the limit is not read. Real text has about four.
_CHARACTERS_PER_TOKEN = 16

# The first character, and the one after the last.
Span = tuple[int, int]


class Tokenizer:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._manifest = manifest
        self._template = manifest.template
        pieces = folder / layout.SENTENCEPIECE
        self._splitter = _SentencePiece(pieces) if pieces.exists() else _Tokenizers(folder / layout.TOKENIZER)

    def ids(self, text: str) -> list[int]:
        """Without special tokens, and not yet cut to the model's limit."""
        return self._unreserved(self._splitter.ids(self._readable(text)))

    def single(self, text: str) -> list[int]:
        return self._framed(self.ids(text))

    def locate(self, text: str) -> tuple[list[int], list[Span]]:
        """The ids of `single`, and the characters behind each but the first and the last."""
        if not isinstance(self._splitter, _SentencePiece):
            raise TypeError("only a SentencePiece tokenizer tells where its tokens stand")
        ids, spans = self._splitter.locate(self._readable(text))
        framed = self._framed(self._unreserved(ids))
        return framed, spans[: len(framed) - 2]

    def pair(self, first: list[int], second: list[int]) -> tuple[list[int], list[int]]:
        """Ids and token types. The longer of the two is cut first."""
        template = self._template
        room = self._manifest.max_tokens - 2 - len(template.between)
        first = first[: max(room // 2, room - len(second))]
        left = [template.start, *first, *template.between]
        right = [*second[: room - len(first)], template.end]
        return left + right, [0] * len(left) + [template.second_type] * len(right)

    def _readable(self, text: str) -> str:
        text = text[: self._manifest.max_tokens * _CHARACTERS_PER_TOKEN].replace("\0", " ")
        text = text.encode(errors="replace").decode()  # both libraries refuse a lone surrogate
        return text.lower() if self._manifest.lowercase else text

    def _unreserved(self, ids: list[int]) -> list[int]:
        reserved, unknown = self._template.reserved, self._template.unknown
        return [unknown if id in reserved else id for id in ids]

    def _framed(self, ids: list[int]) -> list[int]:
        return [self._template.start, *ids[: self._manifest.max_tokens - 2], self._template.end]


class _SentencePiece:
    def __init__(self, path: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        self._pieces = SentencePieceProcessor(model_file=str(path))

    def ids(self, text: str) -> list[int]:
        return self._renumber(self._pieces.encode(text))

    def locate(self, text: str) -> tuple[list[int], list[Span]]:
        found = self._pieces.encode_as_offset_mapping(text)
        return self._renumber(found["ids"]), found["offsets"]

    @staticmethod
    def _renumber(ids: list[int]) -> list[int]:
        # XLM-R numbers each piece one higher than its SentencePiece model does, and the unknown piece 3.
        return [id + 1 if id else 3 for id in ids]


class _Tokenizers:
    def __init__(self, path: Path) -> None:
        import tokenizers

        self._loaded = tokenizers.Tokenizer.from_file(str(path)).compile()

    def ids(self, text: str) -> list[int]:
        return list(self._loaded.encode(text, add_special_tokens=False).ids)
