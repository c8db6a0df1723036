"""The field reference: types and meanings from the schemas, and examples from `examples.json`."""

import json
from importlib.resources import files
from typing import Any

from pydantic import BaseModel

from mnemolog.schemas.event import Event
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.recall import Recalled, RecallRequest

_MODELS: dict[str, type[BaseModel]] = {
    "Event": Event,
    "Outcome": Outcome,
    "Memory": Memory,
    "Recall request": RecallRequest,
    "Recall answer": Recalled,
}


def field_reference() -> str:
    examples = json.loads(files(__package__).joinpath("examples.json").read_text(encoding="utf-8"))
    lines = ["## Fields\n"]
    for title, model in _MODELS.items():
        lines += [f"### {title}\n", "| Field | Type | Meaning | Example |", "|---|---|---|---|"]
        for name, field in model.model_json_schema()["properties"].items():
            example = json.dumps(examples.get(f"{title}.{name}") or examples[name], ensure_ascii=False)
            meaning = field.get("description", "")
            if field.get("default") is not None and model in (Event, RecallRequest):
                meaning += f" Default: `{json.dumps(field['default'])}`."
            lines.append(f"| `{name}` | {_type(field)} | {meaning} | `{example}` |")
        lines.append("")
    return "\n".join(lines)


def _type(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        return " or ".join(_type(each) for each in field["anyOf"] if each.get("type") != "null")
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if field.get("type") == "array":
        return f"list of {_type(field['items'])}"
    if field.get("format") == "date-time":
        return "time"
    return "object" if "$ref" in field else str(field.get("type", "any JSON"))
