import re
from pathlib import Path

CONSOLE = Path(__file__).parents[2] / "service/console"
STRING = r'"((?:[^"\\]|\\.)*)"'


def test_every_text_has_its_chinese_with_the_same_blanks_and_none_is_left_over():
    source = "\n".join(
        path.read_text("utf-8") for path in CONSOLE.rglob("*.js") if path.parent.name != "vendor"
    )
    used = {*re.findall(rf"\bt\({STRING}", source), *re.findall(rf'\bplural\([^"]+"[^"]*", {STRING}', source)}
    chinese = dict(re.findall(rf"^  {STRING}: {STRING},$", (CONSOLE / "lib/zh.js").read_text("utf-8"), re.M))
    assert len(used) > 500
    assert (used - chinese.keys(), chinese.keys() - used) == (set(), set())
    blanks = re.compile(r"\{\w+\}").findall
    assert [text for text, said in chinese.items() if sorted(blanks(text)) != sorted(blanks(said))] == []
