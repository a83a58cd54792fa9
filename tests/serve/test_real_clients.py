"""Claude Code and Codex, in a network namespace that has only loopback."""

import ctypes
import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
import tomlkit

from support.hosts import PARTS, sh

CLONE_NEWNET = 0x40000000
COMMAND = "echo ran >> count; wc -l < count"


class Program:
    """A client that is driven by JSON lines."""

    def __init__(self, bundle, name, *args, **env):
        self.bundle = bundle
        self.process = subprocess.Popen(
            [PARTS / "clients/bin" / name, *args],
            env=bundle.env | {"PATH": f"{PARTS}/conda/bin:/usr/bin:/bin"} | env,
            cwd=bundle.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def send(self, **message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def wait_for(self, text):
        return json.loads(next(line for line in self.process.stdout if text.encode() in line))

    def server_has_sdk(self):
        children = psutil.Process(self.process.pid).children(recursive=True)
        [server] = [child for child in children if str(self.bundle.pyz) in child.cmdline()]
        return "pydantic_core" in Path(f"/proc/{server.pid}/maps").read_text()

    def close(self):
        self.process.communicate(timeout=60)


def codex(bundle, entry, cleanup):
    config = {
        "model_provider": "none",
        "model_providers": {"none": {"name": "none", "base_url": "http://127.0.0.1:9"}},
        "mcp_servers": {"box": entry},
    }
    (bundle.home / ".codex").mkdir(exist_ok=True)
    (bundle.home / ".codex/config.toml").write_text(tomlkit.dumps(config))
    client = cleanup(Program(bundle, "codex", "app-server"))
    client.send(id=1, method="initialize", params={"clientInfo": {"name": "test", "version": "1"}})
    client.wait_for('"result"')
    client.send(id=2, method="thread/start", params={"approvalPolicy": "on-request"})
    thread = client.wait_for('"status":"ready"')["params"]["threadId"]
    has_sdk = client.server_has_sdk()
    call = {"threadId": thread, "server": "box", "tool": "box", "arguments": {"command": COMMAND}}
    client.send(id=3, method="mcpServer/tool/call", params=call)
    question = client.wait_for("mcpServer/elicitation/request")
    client.send(id=question["id"], result={"action": "accept", "content": {}})
    result = client.wait_for('"id":3')["result"]
    return has_sdk, question["params"]["message"], result["content"][0]["text"]


class Model(BaseHTTPRequestHandler):
    """Stands in for Anthropic's API: it calls the tool once, then says that it is done."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        block = {"type": "tool_use", "id": "toolu_1", "name": "mcp__box__box", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": COMMAND})}
        stop = "tool_use"
        if '"tool_result"' in json.dumps(request["messages"]):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
            stop = "end_turn"
        else:
            self.server.before_call(request)
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": stop, "role": "assistant", "model": "m", "content": [], "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in {
            "message_start": {"message": message},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
            "message_stop": {},
        }.items():
            data = json.dumps({"type": kind, **fields})
            self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())


def claude_code(bundle, entry, cleanup):
    servers = {"mcpServers": {"box": entry}}
    args = ["--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]
    args += ["--mcp-config", json.dumps(servers), "--allowedTools", "mcp__box__box"]
    seen = []
    with HTTPServer(("127.0.0.1", 0), Model) as api:
        env = {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{api.server_port}"}
        env |= {"ANTHROPIC_API_KEY": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        client = cleanup(Program(bundle, "claude", *args, **env, ENABLE_TOOL_SEARCH="true"))
        api.before_call = lambda request: seen.append((client.server_has_sdk(), request))
        threading.Thread(target=api.serve_forever, daemon=True).start()
        client.send(type="user", message={"role": "user", "content": "Go."})
        question = client.wait_for('"subtype":"elicitation"')
        answer = {"request_id": question["request_id"], "response": {"action": "accept"}}
        client.send(type="control_response", response={"subtype": "success", **answer})
        result = client.wait_for('"tool_result"')["tool_use_result"]
        client.wait_for('"type":"result"')
        api.shutdown()
    has_sdk, first_request = seen[0]
    assert {"ToolSearch", "mcp__box__box"} <= {tool["name"] for tool in first_request["tools"]}
    assert "to work on box over SSH" in json.dumps(first_request)
    return has_sdk, question["request"]["message"], result["content"][0]["text"]


@pytest.mark.parametrize("use", [claude_code, codex])
def test_an_idle_start_then_an_approved_command(use, bundle_for, cleanup):
    bundle = bundle_for("--ask", "count")
    # The server steps back out of the namespace, to reach sshd.
    entry = {"command": "nsenter", "args": [f"--net=/proc/{os.getpid()}/ns/net", *bundle.argv]}

    def offline():
        assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0  # this thread, and what it starts
        sh("ip", "link", "set", "lo", "up")
        for start in (1, 2):
            has_sdk, question, result = use(bundle, entry, cleanup)
            assert has_sdk == (start == 1) and COMMAND in question
            assert result.startswith(f"{start}\n")

    ThreadPoolExecutor(1).submit(offline).result()
