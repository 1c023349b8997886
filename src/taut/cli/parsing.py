"""A command is a function whose arguments are dataclasses. Each of their fields is one option.

A field is declared as `Annotated[type, metavar, help]`, where a flag has no metavar. One with no default is
positional, and a tuple may be repeated. Help lists it under the `section` of the class that declares it.
"""

import inspect
from collections.abc import Callable, Collection
from dataclasses import MISSING, Field, fields
from functools import partial
from typing import Any, get_args, get_origin

import click

Names = tuple[str, ...]


class Command(click.Command):
    def __init__(self, function: Callable[..., None], purpose: str) -> None:
        self.function = function
        self.groups = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
        params = [_parameter(field) for group in self.groups for field in fields(group)]
        super().__init__(function.__name__, params=params, help=function.__doc__, short_help=purpose)

    def invoke(self, ctx: click.Context) -> None:
        self.function(
            *(group(**{f.name: ctx.params[f.name] for f in fields(group)}) for group in self.groups)
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": []}
        for group in self.groups:
            for field in fields(group):
                _, *metavar, help = get_args(field.type)
                home = next(base for base in group.__mro__ if field.name in inspect.get_annotations(base))
                if field.default is MISSING:
                    sections["Arguments"].append((metavar[0], help))
                else:
                    sections.setdefault(home.section, []).append(
                        (" ".join([flag(field.name), *metavar]), help)
                    )
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _parameter(field: Field[Any]) -> click.Parameter:
    kind = get_args(field.type)[0]
    if field.default is MISSING:
        return click.Argument([field.name], type=kind)
    if kind is bool:
        return click.Option([flag(field.name)], is_flag=True)
    one = (*get_args(kind), kind)[0]  # of a tuple, or of an optional value
    only_one = None if get_origin(kind) is tuple else partial(_only_one, field.default)
    return click.Option([flag(field.name)], type=one, multiple=True, callback=only_one)


def _only_one(default: Any, context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Click would keep the last value, and so ignore the first of two --group columns."""
    if len(set(values)) > 1:
        raise click.UsageError(f"{option.opts[0]} takes one value, but was given {len(values)}.")
    return values[0] if values else default


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def changed(group: Any) -> list[str]:
    """The options of `group` that are not at their defaults."""
    return [f.name for f in fields(group) if f.default is not MISSING and getattr(group, f.name) != f.default]


def refuse_unused(group: Any, reason: str, allowed: Collection[str] = ()) -> None:
    """Refuse any option of `group` that the user gave, but for the `allowed`. `reason` ends the sentence."""
    for name in changed(group):
        if name not in allowed:
            raise ValueError(f"{flag(name)} has no meaning {reason}.")
