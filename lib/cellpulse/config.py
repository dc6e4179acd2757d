"""Loads the settings from TOML files and `section.key=value` overrides."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import tomli
from pydantic import BaseModel, ValidationError

from cellpulse.errors import SettingsError
from cellpulse.settings import Settings


def load_settings(files: Sequence[str | PathLike[str]] = (), overrides: Mapping[str, Any] | None = None) -> Settings:
    """The defaults, then each file in turn, then the overrides, whose keys are dotted: `places.clusters`."""
    values: dict[str, Any] = {}
    for file in files:
        values.update(dotted(_read_toml(Path(file))))
    values.update(overrides or {})
    known = list(setting_names())
    for name in values:
        if name not in known:
            raise SettingsError(f"Unknown setting {name}. Did you mean {_nearest(name, known)}?")
    try:
        return Settings.model_validate(nested(values))
    except ValidationError as error:
        raise SettingsError(_explain(error)) from None


def chosen(settings: BaseModel, sections: set[str] | None = None) -> dict[str, Any]:
    """The values that were set, by their dotted names."""
    return dict(dotted(settings.model_dump(mode="json", include=sections, by_alias=True, exclude_unset=True)))


def with_defaults(settings: Settings, defaults: Mapping[str, Any]) -> Settings:
    """The settings, with these values wherever none was set."""
    return load_settings(overrides={**defaults, **chosen(settings)})


def parse_assignment(text: str) -> tuple[str, Any]:
    """`section.key=value` as a pair. Lists and quoted text are TOML; the model converts the rest."""
    name, equals, value = text.partition("=")
    if not equals:
        raise SettingsError(f"--set {text} has no value. Write --set section.key=value.")
    if value[:1] in ("[", '"', "'"):
        try:
            return name.strip(), tomli.loads(f"value = {value}")["value"]
        except tomli.TOMLDecodeError:
            return name.strip(), value.strip("[]")
    return name.strip(), value.replace("\\t", "\t")


def setting_names(model: type[BaseModel] = Settings, prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from setting_names(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + (field.alias or name)


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomli.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read the config file {file}: {error.strerror}.") from None
    except ValueError as error:
        raise SettingsError(f"{file} is not valid TOML in UTF-8: {error}.") from None


def dotted(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in values.items():
        *sections, key = name.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[key] = value
    return tree


def _nearest(name: str, known: list[str]) -> str:
    same_key = [other for other in known if other.rpartition(".")[2] == name.rpartition(".")[2]]
    return get_close_matches(name, same_key or known, n=1, cutoff=0)[0]


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    name = ".".join(part for part in first["loc"] if isinstance(part, str))
    if first["type"] == "value_error":
        return f"{name}: {first['msg'].removeprefix('Value error, ')}"
    cure = "Write a date as YYYY-MM-DD" if first["type"].startswith("date") else first["msg"]
    return f"{name} cannot be {first['input']!r}. {cure}."
