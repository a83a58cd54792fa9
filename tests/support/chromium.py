"""A real browser."""

import json
import subprocess

from .hosts import wait_until


class Chromium:
    """One tab, driven over the DevTools pipe. It can resolve only localhost and other.test."""

    def __init__(self, folder):
        flags = [
            *("--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe"),
            *("--disable-background-networking", "--no-proxy-server", f"--user-data-dir={folder}"),
            "--host-resolver-rules=MAP other.test 127.0.0.1, MAP * ~NOTFOUND,"
            " EXCLUDE 127.0.0.1, EXCLUDE localhost",
        ]
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *flags],
            env={"HOME": str(folder), "PATH": "/usr/bin:/bin"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._session = {}
        tab = self._send("Target.createTarget", url="about:blank")
        self._session = self._send("Target.attachToTarget", flatten=True, **tab)

    def _send(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            reply = json.loads(b"".join(iter(self._read_byte, b"\0")))
            if "id" in reply:
                return reply.get("result", {})

    def _read_byte(self):
        byte = self._process.stdout.read(1)
        assert byte, "Chromium ended"
        return byte

    def run(self, script):
        reply = self._send("Runtime.evaluate", expression=script, awaitPromise=True)
        return reply.get("result", {}).get("value")

    def shows(self, text):
        return wait_until(lambda: text in (self.run("document.body.innerText") or ""), 30)

    def visit(self, address, expecting):
        self._send("Page.navigate", url=address)
        self.shows(expecting)

    def type(self, text):
        self.run("document.querySelector('input').focus()")
        self._send("Input.insertText", text=text)
        self._send("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r")

    def resize(self, width):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self._send("Emulation.setDeviceMetricsOverride", **screen)

    def close(self):
        self._process.stdin.close()  # which ends it
        self._process.wait(30)
