"""A config's keys as scikit-learn names an estimator's parameters, such as `config__train__epochs`."""

from collections.abc import Iterator, Mapping
from typing import Any


def nested_params(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | list):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield f"{name}__{key}", each
            yield from nested_params(f"{name}__{key}", each)


def with_value(section: Any, keys: list[str], value: Any, parameter: str) -> Any:
    """A copy of a part of a config, with the value that the keys lead to replaced."""
    if not keys:
        return value
    key, *rest = keys
    if not isinstance(section, list | tuple):
        own = section if isinstance(section, Mapping) else {}
        return {**own, key: with_value(own.get(key), rest, value, parameter)}
    if not key.isdecimal() or int(key) >= len(section):
        raise ValueError(f"Invalid parameter {parameter!r}: {key!r} is no place in a list of {len(section)}.")
    return [
        with_value(each, rest, value, parameter) if at == int(key) else each
        for at, each in enumerate(section)
    ]
