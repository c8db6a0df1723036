"""Writes the generated files. Run it from the repository's root."""

from pathlib import Path

from mnemolog.cli.reference.files import generated

for path, text in generated(Path()).items():
    path.write_text(text, encoding="utf-8")
