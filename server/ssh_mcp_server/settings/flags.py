"""The settings as flags of a bundle."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import BadInput
from . import SPECS, flag, help_text, values

FLAGS = {key: spec for key, spec in SPECS.items() if not (spec.secret or spec.build_only)}


def add_to(parser: argparse.ArgumentParser) -> None:
    titles = dict.fromkeys(spec.group for spec in FLAGS.values())
    groups = {title: parser.add_argument_group(title) for title in titles}
    for key, spec in FLAGS.items():
        kind: dict[str, Any] = {"metavar": spec.value_name}
        if spec.read is values.switch:
            kind = {"action": argparse.BooleanOptionalAction}
        elif spec.repeatable:
            kind["action"] = "append"
        groups[spec.group].add_argument(flag(key), help=help_text(key), **kind)


def split(words: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The settings that a command line gives, and its other words."""
    if not words:
        return {}, []
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    add_to(parser)
    try:
        given, others = parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise BadInput(f"{error}.", "--help lists the settings.") from None
    return {key: value for key, value in vars(given).items() if value is not None}, others


def join(given: Mapping[str, Any]) -> list[str]:
    """The words from which `split` would take these settings."""
    words = []
    for key, value in given.items():
        if isinstance(value, bool):
            words.append(flag(key if value else f"no_{key}"))
        else:
            items = value if isinstance(value, list) else [value]
            words += [f"{flag(key)}={item}" for item in items]
    return words
