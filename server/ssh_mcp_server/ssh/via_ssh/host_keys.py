"""Has ssh apply our host-key rules, by giving it a file of just the entries that we found."""

from pathlib import Path

from ...errors import ConnectFailed
from ..known_hosts import KnownHosts
from ..login import Login
from ..public_keys import family, parse_key_line
from .command_line import CommandLine, literal


class HostKeyCheck:
    def __init__(self, login: Login, folder: Path) -> None:
        """Blocks."""
        # What the host showed, as ssh logs it. Keys go by their fingerprints.
        self.key_type = self.key = self.signer = ""
        self._login = login
        self._known = KnownHosts(login)
        self._file = folder / "known_hosts"
        self._file.write_text(self._known.lines(), "utf-8")

    def configure(self, line: CommandLine) -> None:
        target, known = self._login.target, self._known
        files = [self._file]
        if self._login.pin:
            line.set(VerifyHostKeyDNS="no")
            if target.option("knownhostscommand"):
                line.set(KnownHostsCommand="none")
        elif target.says("checkhostip", True) and not self._login.accepted_host_key:
            files += known.files
        if ruled_out := self._login.unpinned:
            allowed = (target.option("hostkeyalgorithms") or "").split(",")
            line.set(HostKeyAlgorithms=",".join(a for a in allowed if family(a) not in ruled_out))
        # ssh knows no pins, and takes the key inside a bad certificate as new. So it must ask us.
        expected = self._login.pin or self._login.accepted_host_key
        if expected or (known.takes_a_new_key and known.has_authority):
            strictness = "ask"
        else:
            strictness = "accept-new" if known.takes_a_new_key else "yes"
        line.set(
            UserKnownHostsFile=" ".join(map(literal, files)),
            GlobalKnownHostsFile="none",
            StrictHostKeyChecking=strictness,
            NoHostAuthenticationForLocalhost="no",
            FingerprintHash="sha256",
        )

    def confirm(self, ssh_said: str) -> None:
        """For when ssh asks whether to trust the key. Raises if not."""
        if self._login.pin:
            self._known.check_pin(self.key_type, self.key)
        elif refusal := self.refusal(ssh_said):
            raise refusal

    def verdict(self) -> tuple[str, bool]:
        """For when ssh has accepted the key. One that it added to its file is recorded in ours."""
        shown = f"{self.key_type} {self.key}"
        if self._login.pin:
            self._known.check_pin(self.key_type, self.key)
            return f"{shown}, pinned", False
        added = self._file.read_text("utf-8").removeprefix(self._known.lines())
        if self._known.takes_a_new_key and (key := parse_key_line(added.partition(" ")[2])):
            return self._known.verify(key)
        return f"{shown}, known to ssh", False

    def refusal(self, ssh_said: str) -> ConnectFailed | None:
        flaw = f"has a certificate that ssh does not accept ({ssh_said or 'no reason given'})"
        return self._known.refusal(self.key_type, self.key, self.signer, flaw)
