"""Changing a policy: what is not named stays as it is, and a protection goes off only when asked."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from mnemolog.schemas.fields import Answer, parse
from mnemolog.schemas.policy import Policy

# The lists under `guard` in which each entry is a protection.
_PROTECTIONS = ("redact", "strict_keys")


class Difference(Answer):
    field: str = Field(description="As in `guard.redact`.")
    before: Any = Field(description="What was in force, which may have been the default.")
    after: Any


class PolicyChange(Answer):
    differences: list[Difference]
    kept_on: dict[str, list[str]] = Field(
        description="By field: the protections that the request left out, and that stay on without `weaken`."
    )
    expiring: int = Field(
        0, description="How many stored memories the new lifetimes end now, into the archive."
    )
    expiring_more: bool = Field(
        False, description="True if there were too many old memories to count them all."
    )


class PolicyUpdate(Policy):
    change: Any = Field(None, exclude=True, description="Ignored, so that an answer can be sent back.")


class UpdatedPolicy(Policy):
    change: PolicyChange


def updated(current: Policy, asked: Policy, *, replace: bool = False, weaken: bool = False) -> UpdatedPolicy:
    """A list or a map is one field, so the one that is given takes the place of the old one."""
    fields = _given(asked) if replace else _merged(current, asked)
    kept_on = {}
    for name in () if replace or weaken else _PROTECTIONS:
        # An empty list can only mean "off". A short one is as often meant as "these too".
        wanted = getattr(asked.guard, name) if name in asked.guard.model_fields_set else []
        if wanted and (kept := [entry for entry in getattr(current.guard, name) if entry not in wanted]):
            kept_on[f"guard.{name}"], fields["guard"][name] = kept, [*kept, *wanted]
    differences = list(_differences(current, parse(Policy, fields)))
    return parse(UpdatedPolicy, fields | {"change": PolicyChange(differences=differences, kept_on=kept_on)})


def _given(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude_unset=True, by_alias=True)


def _merged(current: BaseModel, asked: BaseModel) -> dict[str, Any]:
    fields = _given(current) | _given(asked)
    for name in asked.model_fields_set & type(current).model_fields.keys():
        old, new = getattr(current, name), getattr(asked, name)
        if isinstance(old, BaseModel) and isinstance(new, BaseModel):
            fields[name] = _merged(old, new)
    return fields


def _differences(before: BaseModel, after: BaseModel, path: str = "") -> Iterator[Difference]:
    was, now = before.model_dump(mode="json"), after.model_dump(mode="json")
    for name in was:
        old, new = getattr(before, name), getattr(after, name)
        if isinstance(old, BaseModel) and isinstance(new, BaseModel):
            yield from _differences(old, new, f"{path}{name}.")
        elif was[name] != now[name]:
            yield Difference(field=path + name, before=was[name], after=now[name])
