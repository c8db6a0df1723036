from pathlib import Path

from mnemolog.cli.reference.files import generated

ROOT = Path(__file__).parents[2]


def test_the_generated_files_are_current():
    outdated = [path.name for path, text in generated(ROOT).items() if path.read_text("utf-8") != text]
    assert outdated == [], "Run: python -m mnemolog.cli.reference"
