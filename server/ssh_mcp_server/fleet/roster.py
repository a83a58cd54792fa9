"""Who is in a fleet, and the settings in force for each member."""

import dataclasses
import difflib
import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ..errors import BadInput
from ..records import state
from ..settings import SECRETS, SPECS, Settings, checkboxes, layers, variable
from ..settings.limits import ADDITIVE, tools_beyond
from ..settings.wrapper import under_srt_of
from . import addresses, limits, names

FLEETS_OWN = ("tool_name", "description")
# A variable named after the fleet never says where a host is, or who logs in there.
PER_HOST = (
    *("host", "port", "user", "key", "host_key"),
    *("jump", "proxy_command", "ssh_config", "ssh_options"),
)
SHARED = [
    key
    for key, spec in SPECS.items()
    if not (spec.secret or spec.build_only or key in (*PER_HOST, *FLEETS_OWN, "tools"))
]
ADDED = "added at run time"


@dataclass(frozen=True)
class Member:
    name: str
    built_in: Mapping[str, Any]
    source: str
    groups: tuple[str, ...] = ()


def for_members(layer: Mapping[str, Any]) -> dict[str, Any]:
    """A fleet's layer, less what concerns only the fleet as a whole."""
    return _without_hosts_tool({k: v for k, v in layer.items() if k not in FLEETS_OWN})


def _without_hosts_tool(layer: Mapping[str, Any]) -> dict[str, Any]:
    tools = [group for group in layer.get("tools", ()) if group != "hosts"]
    return {k: v for k, v in layer.items() if k != "tools"} | ({"tools": tools} if tools else {})


class Roster:
    """`fleet` is what the builder recorded. `flags["host"]` narrows it to some members."""

    def __init__(
        self, name: str, built_in: layers.Raw, fleet: Mapping[str, Any], flags: layers.Raw
    ) -> None:
        self.name = name
        self.fleet = fleet
        self.file = state.fleet_file(name)
        self.build = hashlib.sha256(json.dumps(fleet, sort_keys=True).encode()).hexdigest()
        chosen = str(flags.get("host") or "")
        flags = {key: value for key, value in flags.items() if key != "host"}
        wanted = [variable(name, key) for key in (*SHARED, *FLEETS_OWN, "tools")]
        given = checkboxes.as_settings(name, os.environ)
        environ = {key: given[key] for key in wanted if key in given}
        self.settings = layers.resolve(name, built_in, flags, environ)
        self._flags = {k: v for k, v in flags.items() if k not in (*FLEETS_OWN, "tools")}
        # An install form sends back its defaults, which must not replace hosts' own values.
        as_built = layers.resolve(name, built_in)
        self._variables = {
            key: environ[variable(name, key)]
            for key in SHARED
            if self.settings.origins.get(key) == "variable"
            and getattr(self.settings, key) != getattr(as_built, key)
        }
        self.members: dict[str, Member] = {}
        self.only: list[str] = []
        self.load()
        if chosen:
            self.members = {member.name: member for member in self.select(chosen)}
            self.only = list(self.members)

    def load(self) -> dict[str, Any]:
        """Reads, and returns, the changes that the hosts tool has saved."""
        saved = state.read_json(self.file) if "hosts" in self.settings.tools else {}
        changes = {
            "build": self.build,
            # A new build has read the sources again.
            "refreshed": saved.get("refreshed") if saved.get("build") == self.build else None,
            "added": saved.get("added", {}),
            "removed": saved.get("removed", []),
        }
        try:
            self.listed = self._listed(changes["refreshed"])
            members = {n: m for n, m in self.listed.items() if n not in changes["removed"]}
            members |= self._added(changes["added"])
        except (AttributeError, KeyError, TypeError):
            raise BadInput(f"{self.file} is damaged.", "Repair or delete it.") from None
        self.members = {n: m for n, m in members.items() if not self.only or n in self.only}
        return changes

    def save(self, changes: dict[str, Any]) -> None:
        state.write_json(self.file, changes)
        self.load()

    def select(self, spec: str) -> list[Member]:
        """By names, globs and groups between commas. Each must match."""
        # A model may write a JSON list into the text.
        text = re.sub(r'^\s*\[\s*(?=")|"(\s*\]\s*$)?', " ", spec)
        chosen: dict[str, Member] = {}
        for word in re.findall(r"[^,\s]+", text) or [""]:
            # No two names differ only in case or dots, so this is never a guess.
            glob = word.lower().replace(".", "-")
            found = [name for name in self.members if fnmatchcase(name.lower(), glob)]
            if "!" in word:
                raise BadInput("Hosts cannot be left out with `!`.", "List those that you want.")
            if not (found := found or self.group(word)):
                close = difflib.get_close_matches(word, [*self.members, *self.groups], n=5)
                has = self.summary() + names.and_groups(self.groups)
                raise BadInput(
                    f"{self.name} has no host `{word[:100]}`.",
                    f"Did you mean {', '.join(close)}?" if close else f"It has {has}.",
                )
            chosen.update({name: self.members[name] for name in found})
        return list(chosen.values())

    @property
    def groups(self) -> list[str]:
        return sorted({group for member in self.members.values() for group in member.groups})

    def group(self, title: str) -> list[str]:
        """Its members' names. Empty if a host has that name, even one that is not served now."""
        if title.lower() in map(str.lower, self.listed | self.members):
            return []
        return [name for name, member in self.members.items() if title in ("all", *member.groups)]

    def select_one(self, spec: str) -> Member:
        if len(found := self.select(spec)) > 1:
            raise BadInput(f"`{spec}` fits {len(found)} hosts.", "This takes one host at a time.")
        return found[0]

    def summary(self, most: int = 20) -> str:
        return names.some(list(self.members), most)

    def resolve(self, member: Member) -> Settings:
        built_in = _without_hosts_tool(member.built_in)
        shared, flags = dict(self._variables), dict(self._flags)
        if "audit_log" in built_in:  # the fleet's log is for the hosts that have none
            shared.pop("audit_log", None)
            flags.pop("audit_log", None)
        own_wrapper = built_in.get("wrapper", "none")
        usual = ("none", self.fleet["defaults"].get("wrapper"))
        if "wrapper" in shared and own_wrapper not in usual:
            # A host keeps its own wrapper, inside the fleet's sandbox if that is asked for.
            shared["wrapper"] = under_srt_of(shared["wrapper"], own_wrapper)
        # The model names an added host, and could name it after one whose variables are set.
        environ = {} if member.source == ADDED else os.environ
        own = {key: environ.get(variable(member.name, key), "") for key in SPECS.keys() - SECRETS}
        own = {key: value for key, value in own.items() if value.strip()}
        for key in own.keys() & shared.keys() & set(ADDITIVE):
            own[key] += "\n" + shared[key]
        variables = {variable(member.name, key): value for key, value in (shared | own).items()}
        settings = layers.resolve(member.name, built_in, flags, variables)
        inherited = {key: f"variable {variable(self.name, key)}" for key in shared.keys() - own}
        beyond = tools_beyond(self.settings.tools, settings.tools)
        return dataclasses.replace(
            settings,
            fleet=self.name,
            added_by_model=member.source == ADDED,
            tool_name=self.settings.tool_name,
            tools=tuple(group for group in self.settings.tools if group not in beyond),
            origins=settings.origins | inherited,
        )

    def added_member(self, name: str, address: str) -> Member:
        """Raises unless this build lets that host be added."""
        given = layers.read({"host": address}, lambda _: "The address")
        defaults, patterns = self.fleet["defaults"], self.fleet["add_patterns"]
        if not any(addresses.fits(given.get("host", ""), pattern) for pattern in patterns):
            raise BadInput(
                f"The address is outside what this fleet may add: {', '.join(patterns) or 'none'}.",
                "The user can build it again with --add-pattern.",
            )
        if "user" in defaults and given.get("user", defaults["user"]) != defaults["user"]:
            raise BadInput(f"Added hosts log in as {defaults['user']}.", "Leave out the user.")
        if name in self.listed:
            raise BadInput(f"The name {name} is taken.", "Choose another.")
        return Member(name, {**defaults, **given}, ADDED)

    def _listed(self, refreshed: Mapping[str, Any] | None) -> dict[str, Member]:
        built = self.fleet["hosts"]
        members = {}
        for name, host in (built if refreshed is None else refreshed).items():
            settings = {**host["settings"], "permit": self.fleet["defaults"].get("permit")}
            if name in built:  # a refresh can move a host, but its limits stay as built
                settings = {k: v for k, v in settings.items() if k not in limits.LIMITS}
                settings |= limits.limits_of(built[name]["settings"])
            members[name] = Member(name, settings, host["source"], tuple(host.get("groups", ())))
        return members

    def _added(self, saved: Mapping[str, str]) -> dict[str, Member]:
        members = {}
        for name, address in saved.items():
            try:
                members[name] = self.added_member(name, address)
            except BadInput:
                continue  # an earlier build allowed it
        return members
