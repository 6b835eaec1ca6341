"""How a parameter is declared and checked. Each is an annotated field of a msgspec Struct."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

import msgspec
import yaml

Paths = str | tuple[str, ...]


class Auto(float):
    """The default of a number that may be found elsewhere. Users write it `auto`; a 0 that they write is their own."""


def about(
    description: str, least: float | None = None, most: float | None = None, live: bool = False, auto: bool = False
) -> msgspec.Meta:
    """`live` parameters may change while the node runs, and `auto` ones may be Auto."""
    return msgspec.Meta(description=description, ge=least, le=most, extra={"live": live, "auto": auto})


def written(value: Any) -> Any:
    """As a parameter file has it."""
    return "auto" if isinstance(value, Auto) else value


class Spec(NamedTuple):
    default: Any
    annotation: Any

    @property
    def kind(self) -> Any:
        return get_args(self.annotation)[0]

    @property
    def meta(self) -> Any:
        return get_args(self.annotation)[1]

    @property
    def constraint(self) -> str:
        if get_origin(self.kind) is Literal:
            return ", ".join(get_args(self.kind))
        return "" if self.meta.ge is None else f"{self.meta.ge:g} to {self.meta.le:g}" + ", or auto" * self._auto

    @property
    def _auto(self) -> bool:
        return self.meta.extra["auto"]

    def checked(self, name: str, value: Any) -> Any:
        """`value` may be text, as a parameter file gives it."""
        given = value
        if self._auto and written(value) == "auto":
            return Auto()
        try:
            if isinstance(value, str) and self.kind in (bool, int, float):
                value = yaml.safe_load(value)
            elif get_origin(self.kind) is tuple and isinstance(value, str | None):  # ROS has no empty list
                value = (value or "").replace(",", " ").split()
            elif name.endswith((".extrinsics", ".box")) and not isinstance(value, str):
                value = " ".join(map(str, value))
            return msgspec.convert(value, self.annotation, strict=False)
        except (msgspec.ValidationError, yaml.YAMLError, TypeError) as error:
            wanted: dict = {bool: "true or false", int: "a whole number from", float: "a number from", str: "text"}
            wanted[Paths] = "a path, or a list of paths"
            kind = wanted.get(self.kind, "one of" if self.constraint else "a list of names")
            raise ValueError(f"{name} is {given!r}; it must be {kind} {self.constraint}".strip()) from error


def specs_of(group: msgspec.Struct, prefix: str = "") -> Iterator[tuple[str, Spec]]:
    """Each parameter by its ROS name, with the group's value as its default."""
    for field in msgspec.structs.fields(group):
        value = getattr(group, field.name)
        if isinstance(value, msgspec.Struct):
            yield from specs_of(value, f"{prefix}{field.name}.")
        elif get_args(field.type) and isinstance(get_args(field.type)[-1], msgspec.Meta):
            yield prefix + field.name, Spec(value, field.type)
