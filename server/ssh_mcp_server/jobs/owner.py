"""Who started a job, and under which limits. A bundle must gain nothing through a job that it
could not do by a command, so this is stored with each job and compared before it is opened."""

import hashlib
from typing import Any, NamedTuple

from ..remote.protocol import Message
from ..settings import Settings, wrapper
from ..settings.limits import domains_beyond, folders_beyond, with_bare_domains

ANY_JOB = "command"  # the tool that may also follow the other tools' jobs


class Owner(NamedTuple):
    name: str
    tool: str
    limits: tuple[str, ...]  # a digest of each, since a pattern may spell out a secret
    folders: tuple[str, ...] = ()  # that its sandbox could write to
    domains: tuple[str, ...] = ()
    had_sudo: bool = False  # the job was given the sudo password, so its shell may be root's

    @classmethod
    def of(cls, settings: Settings, tool: str) -> "Owner":
        wrapped = wrapper.parse(settings.wrapper)
        limits: list[Any] = [("srt", wrapped.srt)] if wrapped.srt else []
        limits += [("wrapper", wrapped.words)] if wrapped.words else []
        limits += [("allow", patterns, settings.cwd) for patterns in settings.allow_lists]
        limits += [("deny", pattern) for pattern in settings.deny]
        limits += [("ask", pattern) for pattern in settings.ask]
        digests = tuple(hashlib.sha256(ascii(one).encode()).hexdigest()[:16] for one in limits)
        return cls(settings.name, tool, digests, settings.allow_write, settings.allow_domain)

    @classmethod
    def read(cls, stored: Message | None) -> "Owner | None":
        if not stored:
            return None
        limits, folders, domains = (
            tuple(stored.get(key) or ()) for key in ("limits", "folders", "domains")
        )
        had_sudo = bool(stored.get("had_sudo"))
        return cls(stored["name"], stored["tool"], limits, folders, domains, had_sudo)

    def may_stop(self, job: "Owner | None") -> bool:
        """Or list. A job of an earlier release names no owner, so the caller must have found it
        among this bundle's."""
        if not job:
            return self.tool == ANY_JOB
        return job.name == self.name and self.tool in (ANY_JOB, job.tool)

    def may_open(self, job: "Owner | None") -> bool:
        """To read it or type to it. It must have been started under each of our limits."""
        if not job:
            return self.tool == ANY_JOB and not self.limits
        return self.may_stop(job) and set(self.limits) <= set(job.limits) and self._covers(job)

    def _covers(self, job: "Owner") -> bool:
        if not (self.folders or self.domains):  # then the host's policy file decides
            return True
        return bool(job.folders or job.domains) and not (
            folders_beyond(job.folders, self.folders)
            or domains_beyond(job.domains, with_bare_domains(self.domains))
        )
