"""A booted Debian with systemd, under QEMU's software emulation.

Its slowness opens races that loopback hides. tests/booted/build.sh makes the disk. Run as a script,
this file boots that disk once and saves the machine's memory, so that a test run need only resume.
"""

import base64
import contextlib
import json
import secrets
import shlex
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from support.hosts import PARTS, free_port, make_key, sh, wait_until

IMAGE = PARTS / "booted"
BOOTS_WITHIN = 600  # seconds, on a busy machine
# On a busy machine the emulated timer is late, and the kernel would panic when it checks it.
KERNEL_OPTIONS = "root=/dev/vda rw console=ttyS0 quiet mitigations=off no_timer_check"


class BootedAccount(NamedTuple):
    name: str
    password: str
    key: Path


class Booted:
    """`port` leads to its port 22, `web_port` to 80 and `spare_port` to 2222."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port, self.web_port, self.spare_port = free_port(), free_port(), free_port()
        self._qemu = None

    def resume(self):
        """Makes it the machine that was saved, whatever has been done to it. Its ports stay."""
        self.close()
        disk = self.folder / "disk.qcow2"
        sh("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", IMAGE / "disk.img", disk)
        memory = shlex.quote(str(IMAGE / "memory"))
        self._start(f"file={disk},format=qcow2", "-incoming", f"exec:cat {memory}")
        self._wait_for_status("paused")
        self._monitor("cont")
        self._agent("guest-set-time", time=time.time_ns())

    def save(self):
        """Boots the disk itself, and leaves it and the memory as they are once sshd is up."""
        self._start(f"file={IMAGE / 'disk.img'},format=raw")
        self.root("systemctl is-system-running --wait")
        self._monitor("stop")
        self._monitor("migrate", uri=f"exec:cat >{shlex.quote(str(IMAGE / 'memory'))}")
        self._wait_for_status("postmigrate")

    def close(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()

    def root(self, script):
        """Runs a bash script as root, and gives its stdout. It needs neither sshd nor a network."""
        request = {"path": "/bin/bash", "arg": ["-ec", script], "capture-output": True}
        pid = self._agent("guest-exec", **request)["pid"]
        while not (status := self._agent("guest-exec-status", pid=pid))["exited"]:
            time.sleep(0.1)
        out, err = (base64.b64decode(status.get(f"{s}-data", "")).decode() for s in ("out", "err"))
        assert status.get("exitcode") == 0, out + err
        return out

    def new_account(self):
        """It may use sudo and doas with its password. `login_flags(account, booted)` works."""
        name, password = f"mcpt{secrets.token_hex(4)}", f"pw-{secrets.token_hex(8)}"
        key = make_key(self.folder / f"{name}.key")
        # Emulated, the default hash would take most of a second at each login and each sudo.
        hashed = sh("openssl", "passwd", "-6", password).strip()
        self.root(f"""
            useradd -m -s /bin/bash -G sudo -p {shlex.quote(hashed)} {name}
            mkdir ~{name}/.ssh
            echo {shlex.quote(Path(f"{key}.pub").read_text().strip())} >~{name}/.ssh/authorized_keys
            chown -R {name}: ~{name}/.ssh""")
        return BootedAccount(name, password, key)

    def boot_id(self):
        return self.root("cat /proc/sys/kernel/random/boot_id").strip()

    def wait_for_sshd(self):
        """QEMU accepts connections while the guest is down, so only sshd's greeting counts."""

        def greets():
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", self.port), 5) as link,
            ):
                return link.recv(4) == b"SSH-"

        wait_until(greets, BOOTS_WITHIN)

    def _start(self, drive, *more):
        ports = {self.port: 22, self.web_port: 80, self.spare_port: 2222}
        forwards = ",".join(f"hostfwd=tcp:127.0.0.1:{ours}-:{its}" for ours, its in ports.items())
        options = f"""
            -accel tcg -m 512 -nodefaults -display none -serial file:console.log
            -qmp unix:monitor,server=on,wait=off -device virtio-rng-pci
            -netdev user,id=net,restrict=on,{forwards} -device virtio-net-pci,netdev=net
            -chardev socket,id=agent,path=agent,server=on,wait=off -device virtio-serial-pci
            -device virtserialport,chardev=agent,name=org.qemu.guest_agent.0"""
        argv = ["qemu-system-x86_64", *options.split(), "-drive", f"{drive},if=virtio,cache=unsafe"]
        argv += ["-kernel", IMAGE / "vmlinuz", "-initrd", IMAGE / "initrd.img"]
        argv += ["-append", KERNEL_OPTIONS, *more]
        self._qemu = subprocess.Popen(argv, cwd=self.folder, stdin=subprocess.DEVNULL)

    def _wait_for_status(self, status):
        wait_until(lambda: self._monitor("query-status")["status"] == status, BOOTS_WITHIN)

    def _monitor(self, command, **arguments):
        with self._connect("monitor") as link, link.makefile("rw") as lines:
            _ask(lines, "qmp_capabilities")
            return _ask(lines, command, **arguments)

    def _agent(self, command, **arguments):
        """While the guest boots, requests are lost or answered late. A token finds our place."""
        deadline = time.monotonic() + BOOTS_WITHIN
        while True:
            assert time.monotonic() < deadline, (self.folder / "console.log").read_text()
            with self._connect("agent") as link, link.makefile("rw") as lines:
                link.settimeout(5)
                token = secrets.randbelow(1 << 30)
                try:
                    reply = _ask(lines, "guest-sync", id=token)
                    while reply != token:
                        reply = _reply(lines)
                except TimeoutError:
                    continue
                link.settimeout(BOOTS_WITHIN)
                return _ask(lines, command, **arguments)

    def _connect(self, name):
        link = socket.socket(socket.AF_UNIX)

        def connects():
            assert self._qemu.poll() is None, "QEMU has ended"
            return link.connect_ex(str(self.folder / name)) == 0

        wait_until(connects, 60)
        return link


def _ask(lines, command, **arguments):
    print(json.dumps({"execute": command, "arguments": arguments}), file=lines, flush=True)
    return _reply(lines)


def _reply(lines):
    """The next one, past QEMU's greeting and its events."""
    while "return" not in (message := json.loads(lines.readline())):
        assert "error" not in message, message
    return message["return"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Booted(scratch)) as machine:
        machine.save()
