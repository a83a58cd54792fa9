"""Reads ~/.srt-settings.json more strictly than srt, which ignores keys that it does not know."""

import copy
import difflib
import json
import re
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from ..protocol import Failure, Message
from .paths import MAX_POLICY_BYTES, POLICY, WILDCARD, absolute
from .text import is_utf8, native, portable, refusal

PLAIN = re.compile("[^\0-\x1f]+")
MAX_PATHS = 500
PATH_LISTS = ("allowWrite", "denyWrite", "allowRead", "denyRead")

# Of srt 0.0.84, by section. It checks the values, and the keys of the sections not listed.
KEYS = {
    "": """default network filesystem credentials ignoreViolations enableWeakerNestedSandbox
        allowNestedUserNamespaces enableWeakerNetworkIsolation allowAppleEvents ripgrep allowPty
        mandatoryDenySearchDepth seccomp bwrapPath socatPath javaAgentJarPath windows git""",
    "network": """default allowedDomains deniedDomains deniedDomainReasons allowRead allowWrite
        askRead askWrite denyRead denyWrite strictAllowlist deniedResolvedAddresses
        allowUnixSockets allowAllUnixSockets allowLocalBinding allowLocalPorts allowMachLookup
        httpProxyPort socksProxyPort mitmProxy allowPlaintextHeaderSet stripResponseHeaders
        refuseOpaqueTunnels requireHostMatch ambiguousRequestTarget tlsTerminate parentProxy""",
    "network.mitmProxy": "socketPath domains",
    "network.parentProxy": "http https noProxy",
    "network.tlsTerminate": """caCertPath caKeyPath excludeDomains extraCaCertPaths maxTunnels
        handshakeTimeoutMs""",
    "filesystem": "default disabled denyRead allowRead allowWrite denyWrite allowGitConfig",
    "credentials": "files envVars allowPlaintextInject awsPairs sigv4",
    "credentials.files[]": """path mode extract onExtractNoMatch decode maskClaims maskDuplicates
        injectHosts""",
    "credentials.envVars[]": "name mode extract onExtractNoMatch decode maskClaims injectHosts",
    "ripgrep": "command args argv0",
    "seccomp": "applyPath argv0",
    "git": "safeDirectories",
}
# Values that open a way out, whatever else the policy says.
WAYS_OUT = {
    "default": ("allow", "makes every file writable"),
    "filesystem.default": ("allow", "makes every file writable"),
    "filesystem.disabled": (True, "makes every file writable"),
    "network.allowAllUnixSockets": (True, "lets commands use Docker, systemd or tmux outside"),
    "allowNestedUserNamespaces": (True, "lets commands undo what is denied"),
}
# srt starts these, some of them outside the sandbox.
PROGRAMS = ("bwrapPath", "socatPath", "ripgrep.command", "seccomp.applyPath")
# What the default policy hides.
SECRETS = f"""
    {POLICY} ~/.ssh ~/.ssh-mcp ~/.local/share/ssh-mcp ~/.gnupg ~/.aws ~/.azure ~/.oci ~/.kube
    ~/.docker ~/.config/gcloud ~/.config/doctl ~/.config/binarylane ~/.config/gh ~/.config/rclone
    ~/.terraform.d ~/.vault-token ~/.netrc ~/.git-credentials ~/.config/git/credentials ~/.npmrc
    ~/.pypirc ~/.cargo/credentials.toml ~/.pgpass ~/.my.cnf ~/.password-store
    ~/.local/share/keyrings ~/.claude ~/.codex ~/.bash_history ~/.zsh_history""".split()


class Entry(NamedTuple):
    """One path of one list."""

    key: str
    written: str
    path: str  # absolute
    is_pattern: bool

    @property
    def base_and_pattern(self) -> Tuple[str, str]:
        """The plain path that it starts with, and the rest."""
        found = WILDCARD.search(self.path) if self.is_pattern else None
        if not found:
            return self.path, ""
        end = self.path.rindex("/", 0, found.start())
        return self.path[:end], self.path[end + 1 :]


class Policy:
    """Relative paths start at `base`. A draft, which is in no file, has a `heading` for faults."""

    def __init__(self, content: bytes, home: str, base: str, heading: Optional[str] = None) -> None:
        self.content, self.home, self.base, self._heading = content, home, base, heading
        self.data = self._parse(content)
        self._check_keys("", self.data)
        for name, (value, effect) in WAYS_OUT.items():
            if self.get(name) == value:
                raise self.fault(f"{name} {effect}.", "Remove it.", *name.split("."))
        files = self.items("credentials.files")
        self.entries = [self._entry("files", item) for item in files]
        for key in PATH_LISTS:
            self.entries += [self._entry(key, item) for item in self.items(f"filesystem.{key}")]
        if len(self.entries) > MAX_PATHS:
            raise self.fault(f"It lists over {MAX_PATHS} paths.", "List their folders instead.")

    def get(self, name: str) -> Any:
        value: Any = self.data
        for key in name.split("."):
            value = (value or {}).get(key)
        return value

    def items(self, name: str) -> List[Any]:
        found = self.get(name)
        if not (found is None or isinstance(found, list)):
            raise self.fault(f"{name} is not a list.", 'Write it as ["..."].', *name.split("."))
        return found or []

    def listed(self, *keys: str) -> List[Entry]:
        return [entry for entry in self.entries if entry.key in keys]

    def domains(self, key: str) -> List[str]:
        return [str(domain) for domain in self.items(f"network.{key}")]

    def extended(self, wanted: Message, heading: str) -> "Policy":
        """With what the settings want and the usual secrets added, and nothing taken away."""
        usual = [] if self.listed("allowWrite") else [wanted["usual_folder"]]
        # Plain srt needs every one of these lists, and then keeps the policy safe as well.
        additions = {
            "network.allowedDomains": wanted["domains"],
            "network.deniedDomains": [],
            "filesystem.allowWrite": wanted["folders"] or usual,
            "filesystem.denyWrite": [POLICY],
            "filesystem.denyRead": [*SECRETS, *wanted.get("hidden", [])],
        }
        data = copy.deepcopy(self.data)
        for name, added in additions.items():
            section, key = name.split(".")
            kept = self.items(name)
            new = [item for item in dict.fromkeys(added) if item not in kept]
            data.setdefault(section, {})[key] = [*kept, *new]
        text = json.dumps(portable(data), indent=2, ensure_ascii=False) + "\n"
        return Policy(text.encode(errors="replace"), self.home, self.base, heading)

    def blame(self, entry: Entry, what: str, fix: str) -> Failure:
        section = "credentials" if entry.key == "files" else "filesystem"
        cause = f"{entry.key} {json.dumps(entry.written, ensure_ascii=False)} {what}."
        return self.fault(cause, fix, section, entry.key, entry.written)

    def fault(self, cause: str, fix: str, *trail: str) -> Failure:
        """Names the line where the last string of `trail` stands, after those before it."""
        if self._heading is not None:
            return refusal(self._heading + cause, fix)
        left, where = list(trail), ""
        for token in re.finditer(r'"(?:[^"\\]|\\.)*"', self.text if trail else ""):
            if left and json.loads(token[0]) == portable(left[0]):
                del left[0]
                where = f", line {len(self.text[: token.end()].splitlines())}"
        return refusal(f"{POLICY}{where}: {cause}", fix)

    def _parse(self, content: bytes) -> Dict[str, Any]:
        fix = "Repair it, or delete it to get the default policy."
        repeated: List[str] = []

        def as_dict(pairs: List[Tuple[str, Any]]) -> Dict[str, Any]:
            found: Dict[str, Any] = {}
            for key, value in pairs:
                if key in found:
                    repeated.append(key)
                found[key] = value
            return found

        if len(content) > MAX_POLICY_BYTES:
            raise self.fault(f"It is over {MAX_POLICY_BYTES:,} bytes.", fix)
        try:
            self.text = content.decode(json.detect_encoding(content))
            data = native(json.loads(self.text, object_pairs_hook=as_dict))
        except (ValueError, RecursionError) as error:
            raise self.fault(f"It is not valid JSON: {error}.", fix) from None
        if not isinstance(data, dict):
            raise self.fault("It is not a JSON object.", fix)
        if repeated:
            key = native(repeated[0])
            raise self.fault(f"{key} is given twice.", "Join the two.", key, key)
        return data

    def _check_keys(self, section: str, value: object) -> None:
        trail = section.rstrip("[]").split(".") if section else []
        if f"{section}[]" in KEYS and isinstance(value, list):
            for item in value:
                self._check_keys(f"{section}[]", item)
        if section not in KEYS:
            return
        if not isinstance(value, dict):
            raise self.fault(f"{section} is not an object.", "Write it as {...}.", *trail)
        for key, inner in value.items():
            known = KEYS[section].split()
            if key not in known:
                homes = [name for name, keys in KEYS.items() if key in keys.split()]
                close = difflib.get_close_matches(key, known, 1)
                fix = f"Did you mean {close[0]}?" if close else "Remove it."
                fix = f"It belongs in {homes[-1] or 'the outermost object'}." if homes else fix
                raise self.fault(f"srt has no key {key[:80]!r} here.", fix, *trail, key)
            self._check_keys(f"{section}.{key}".lstrip("."), inner)

    def _entry(self, key: str, item: object) -> Entry:
        written = item.get("path") if isinstance(item, dict) else item
        is_literal = isinstance(item, dict) and key != "files"
        if is_literal and item != {"path": written, "literal": True}:
            written = None
        if not (isinstance(written, str) and is_utf8(written) and PLAIN.fullmatch(written)):
            raise self.fault(f"{key} holds something that is not a path.", "Remove it.", key)
        path = written if is_literal else re.sub(r"/\*\*$", "/", written)
        is_pattern = not is_literal and bool(WILDCARD.search(path))
        entry = Entry(key, written, absolute(path, self.home, self.base), is_pattern)
        if not is_literal and re.match(r"\$|~[^/]|\s|.*\s$", written):
            raise self.blame(
                entry,
                "is not a path that srt understands",
                "Start it with ~/ or /, with no padding.",
            )
        if is_pattern and key.endswith("Write"):
            fix = 'Name a folder, or write {"path": "...", "literal": true}.'
            raise self.blame(entry, "is a pattern, which srt ignores in this list", fix)
        if is_pattern and not entry.base_and_pattern[0]:
            fix = "Start it with a folder, as in ~/work/**/*.pem."
            raise self.blame(entry, "is a pattern from the root, which srt ignores", fix)
        return entry
