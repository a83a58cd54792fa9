"""Answers a client's opening requests from a record of what the SDK answered last time.

Loading the SDK takes most of a server's start and memory, and most servers in a client are never
called. At the first request that is not on record the SDK takes over. It is given the earlier
requests too, so that it is in the state that the client expects.
"""

import contextlib
import hashlib
import json
import os
import sys
from typing import Any

from .. import __version__
from ..bundle import Bundle
from ..errors import BadInput
from ..records import secrets, state
from ..settings import SPECS, layers
from .stdio import Stdio

Message = dict[str, Any]

# Until the first call, the answers to these follow from the configuration and the handshake.
METHODS = (
    "initialize",
    "server/discover",
    "ping",
    "logging/setLevel",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
)
# Parts of `_meta` that differ each time and do not change an answer.
TRACING = ("progressToken", "traceparent", "tracestate", "baggage")
MAX_REQUEST = 64 << 10
MAX_CONFIGURATIONS = 8
MAX_ANSWERS = 32  # for each
INTERNAL_ERROR = -32603


class Opening:
    def __init__(self, bundle: Bundle, flags: layers.Raw) -> None:
        self._bundle, self._flags = bundle, flags
        self._file = state.folder() / "openings" / f"{bundle.name}.json"
        self._configuration = _configuration(bundle, flags)
        self._answers: dict[str, Message] = self._load().get(self._configuration, {})
        # The keys of the first request and of each `initialize`: they decide the protocol version.
        self._handshake: list[str] = []
        self._replayed: dict[str, Message] = {}
        self._awaited: dict[object, str] = {}  # the keys of requests that the SDK has, by id
        self._recording = True

    def replay(self, stdio: Stdio) -> bool:
        """Answers while it can. True if the SDK must go on, False if the client has gone."""
        while self._answers:
            if (line := stdio.read()) is None:
                return False
            message = _parse(line)
            if str(message.get("method")).startswith("notifications/") and "id" not in message:
                self._replayed[message["method"]] = message
                continue
            key = self._key(message)
            if key not in self._answers or len(self._replayed) > MAX_ANSWERS:
                stdio.put_back(line)
                break
            self._note_request(message, key)
            self._note_answer(key, self._answers[key])
            self._replayed[key] = {**message, "id": key}
            answer = {"jsonrpc": "2.0", "id": message["id"], **self._answers[key]}
            if not stdio.write(json.dumps(answer) + "\n"):
                return False
        return True

    def take_replayed(self) -> list[str]:
        """Each has its key for an id, by which `is_for_client` knows the answer."""
        self._awaited = {key: key for key, message in self._replayed.items() if "id" in message}
        return [json.dumps(message) for message in self._replayed.values()]

    def received(self, line: str) -> None:
        """To be told of each line that the SDK gets from the client."""
        if not self._recording:
            return
        message = _parse(line)
        if key := self._key(message):
            self._note_request(message, key)
            self._awaited[message["id"]] = key
        elif "id" in message or not message:
            self._recording = False  # a call may change the tools

    def is_for_client(self, line: str) -> bool:
        """To be told of each line that the SDK sends. False if the client has had it already."""
        if not self._awaited:
            return True
        message = json.loads(line)
        if "method" in message or not (key := self._awaited.pop(message["id"], None)):
            return True
        answer = {part: message[part] for part in ("result", "error") if part in message}
        self._note_answer(key, answer)
        failed = answer.get("error", {}).get("code") == INTERNAL_ERROR
        if not failed and self._answers.get(key) != answer:
            self._save(key, answer)
        return bool(message["id"] != key)

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            self._file.unlink()

    def _key(self, message: Message) -> str:
        """Empty for a request that is never put on record."""
        params = message.get("params", {})
        meta = params.get("_meta", {}) if isinstance(params, dict) else None
        has_id = type(message.get("id")) in (int, str)
        if not (has_id and message.get("method") in METHODS and isinstance(meta, dict)):
            return ""
        meta = {name: value for name, value in meta.items() if name not in TRACING}
        request = {**message, "id": None, "params": {**params, "_meta": meta}}
        return _digest([self._handshake, request])

    def _note_request(self, message: Message, key: str) -> None:
        if not self._handshake or message["method"] == "initialize":
            self._handshake.append(key)

    def _note_answer(self, key: str, answer: Message) -> None:
        """A refused `initialize` decides nothing. Claude Code sends one when a start is slow."""
        if "error" in answer and key in self._handshake[1:]:
            self._handshake.remove(key)

    def _load(self) -> dict[str, Any]:
        try:
            record = state.read_json(self._file).get("configurations", {})
            return {
                configuration: {key: one for key, one in answers.items() if _is_answer(one)}
                for configuration, answers in record.items()
            }
        except (BadInput, AttributeError):  # it is only a cache
            return {}

    def _save(self, key: str, answer: Message) -> None:
        if self._configuration != _configuration(self._bundle, self._flags):
            return
        record = self._load()  # another client's server may have added to it
        self._answers = {**record.pop(self._configuration, {}), key: answer}
        record[self._configuration] = dict(list(self._answers.items())[-MAX_ANSWERS:])
        latest = dict(list(record.items())[-MAX_CONFIGURATIONS:])
        with contextlib.suppress(OSError):  # the next start is slower, and no more
            state.write_json(self._file, {"configurations": latest})


def _configuration(bundle: Bundle, flags: layers.Raw) -> str:
    """A digest of all that the answers depend on. Of a secret, that is only whether it is set."""
    endings = tuple(f"_{key.upper()}" for key in SPECS)
    names = [name for name in os.environ if name.startswith("MCP_") and name.endswith(endings)]
    variables = {name: os.environ[name] for name in names if not secrets.is_variable(name)}
    variables |= dict.fromkeys(secrets.variables_in_use(), "set")
    stored = state.keychain_list(bundle.name)
    paths = [state.answers_file(bundle.name), stored]
    if bundle.fleet is not None:  # each member has a list of its own
        paths = [state.fleet_file(bundle.name), *sorted(stored.parent.glob("*.json"))]
    files = {}
    for path in paths:
        with contextlib.suppress(OSError):
            files[str(path)] = path.read_bytes().hex()
    code = [__version__, __file__, sys.path]  # unpacked folders are named by their content
    return _digest([code, bundle.settings, bundle.fleet, flags, variables, files])


def _is_answer(stored: object) -> bool:
    match stored:
        case {"result": dict(), **rest} | {"error": dict(), **rest}:
            return not rest
    return False


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _parse(line: str) -> Message:
    """Empty for anything unusual, which is the SDK's to judge."""
    try:
        message = json.loads(line) if len(line) <= MAX_REQUEST else None
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}
