"""Every generated file. A page keeps its written opening, and is generated from the marker on."""

from pathlib import Path

from mnemolog.cli.reference.commands import command_reference
from mnemolog.cli.reference.contracts import contracts
from mnemolog.cli.reference.fields import field_reference
from mnemolog.cli.reference.metrics import metrics_table
from mnemolog.cli.reference.routes import route_reference
from mnemolog.cli.reference.settings import settings_reference

MARKER = "<!-- `make docs` generates the rest of this page from the code. -->\n\n"


def generated(root: Path) -> dict[Path, str]:
    """The text that each file of the repository at `root` should have."""
    files = {root / "contracts" / name: text for name, text in contracts().items()}
    for name, tables in {
        "api.md": f"{route_reference()}\n{field_reference()}",
        "commands.md": command_reference(),
        "monitoring.md": metrics_table(),
        "settings.md": settings_reference(),
    }.items():
        page = root / "docs" / name
        files[page] = page.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER + tables
    return files
