"""Options that several commands share are dataclasses, which a command takes as single arguments."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from typer.core import TyperCommand


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass that `command` takes, in place of the dataclass."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        built = {
            name: group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        command(**built, **given)

    signature = inspect.Signature([parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat])
    vars(gathering)["__signature__"] = signature
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathering


class SectionedCommand(TyperCommand):
    """Plain help, in sections. Typer's own sections need Rich, which doubles the time that --help takes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            other = "Arguments" if parameter.param_type_name == "argument" else "Help"
            if record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or other, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def changed(group: Any) -> dict[str, Any]:
    """The options of `group` that are not at their defaults."""
    fields = (field for field in dataclasses.fields(group) if field.default is not dataclasses.MISSING)
    return {f.name: getattr(group, f.name) for f in fields if getattr(group, f.name) != f.default}


def refuse_unused(group: Any, reason: str, allowed: Collection[str] = ()) -> None:
    """Refuse any option of `group` that the user gave, but for the `allowed`. `reason` ends the sentence."""
    for name in changed(group):
        if name not in allowed:
            raise ValueError(f"{flag(name)} has no meaning {reason}.")
