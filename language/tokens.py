"""How many tokens a text takes, for a model whose tokenizer is not known."""

# Quarters of a token for each byte of UTF-8.
_COSTS = bytes(2 if code > 127 else 1 if chr(code).isalpha() or code == 32 else 3 for code in range(256))


def count_tokens(text: str) -> int:
    """An estimate on the high side: 4 letters, 1.3 digits or signs, or 0.7 Chinese characters a token."""
    costs = text.encode().translate(_COSTS)
    return -(-(len(costs) + costs.count(2) + 2 * costs.count(3)) // 4)
