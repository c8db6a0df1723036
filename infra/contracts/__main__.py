"""Writes the generated files into the current folder, which is the repository's root."""

from pathlib import Path

from mnemolog.infra.contracts.documents import generated

for name, text in generated().items():
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
