"""Finds the notions of `notions.toml` in a text, in one pass."""

import tomllib
from functools import cache
from importlib.resources import files

from mnemolog.language.scanner import Scanner, places
from mnemolog.perception.perceived import Language


class Notions:
    def __init__(self, language: Language) -> None:
        data = tomllib.loads(files(__package__).joinpath("notions.toml").read_text("utf-8"))
        groups = {name: f"group:{group}" for group, names in data["groups"].items() for name in names}
        self._signs = [(f"notion:{name}", groups.get(name)) for name in data[language]]
        sources = (source.strip("\n").replace("\n", "|") for source in data[language].values())
        self._scanner = Scanner(rf"\b(?:{one})(?:\b|$)" if language == "en" else one for one in sources)

    def signs(self, lowered: str) -> list[str]:
        """The notions and their groups. A group that is met again also gives `group:NAME2`."""
        found: list[str] = []
        for place in places(self._scanner.scan(lowered.encode())):
            notion, group = self._signs[place]
            found.append(notion)
            if group is not None:
                found.append(f"{group}2" if group in found else group)
        return found


@cache
def notions(language: Language) -> Notions:
    return Notions(language)
