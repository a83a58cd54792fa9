"""Seeded comparisons with local bash, and with a plain model of each reader."""

import contextlib
import random
import re
import shlex
import subprocess

import pytest

from ssh_mcp_server.remote import protocol
from ssh_mcp_server.remote.stream import Stream
from ssh_mcp_server.results.capture import Capture
from ssh_mcp_server.results.excerpt import Excerpt, share
from support.bundles import login_flags
from support.hosts import Sshd
from support.logins import OPENSSH_10

ALPHABET = [*"'\"\\$`!#&|;<>(){}[]*?~%=- \n\t\r", *"ab0é日😀\x01\x1e\x7f\x81", "{}", "$_n", "\\c"]
FORMS = [
    "printf '[%s]' {0} {1}",
    'x={0}; echo "$x" ${{#x}} >&2; exit $((${{#x}} % 5))',
    "cat; printf %s {0} | wc -c",
    "cat <<'END'\n{0}\nEND\nfalse",
    'f() {{ printf %q "$1"; }}; f {0} && echo $(f {1}) # {{}} \'',
    "printf %s {0}; no-such-program; echo $? $0 $#",
    'set -e; read -r line || echo none; echo "$line"; ( exit 9 ); echo unreached',
    "echo {0}; if",
]


def noise(chance, most=12):
    return "".join(chance.choices(ALPHABET, k=chance.randrange(most)))


@pytest.mark.anyio
@pytest.mark.parametrize(
    "wrapper", ["none", "nice -n 1", "env bash --norc -c", "timeout 60 env A=1"]
)
async def test_random_commands_give_what_local_bash_gives(bundle_for, account, wrapper):
    chance = random.Random(wrapper)
    async with bundle_for("--wrapper", wrapper, "--result", "json").serve() as box:
        for _ in range(60):
            command = chance.choice(FORMS).format(*(shlex.quote(noise(chance)) for _ in "01"))
            stdin = noise(chance, 40) + chance.choice(["", "\0"])
            folder = account.write(f"in {noise(chance)}x/file", "").parent
            command = f'printf %s "$PWD"; {command}'
            local = subprocess.run(
                ["bash", "--norc", "-c", command],
                input=stdin.encode(),
                cwd=folder,
                capture_output=True,
                env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"},
            )
            result = await box.call(command=command, stdin=stdin, cwd=str(folder))
            remote = result.structured_content or {}
            assert [remote.get(key) for key in ("stdout", "stderr", "exit_code")] == [
                local.stdout.decode(errors="replace"),
                local.stderr.decode(errors="replace"),
                local.returncode,
            ], (command, result.content[0].text)


def chunks(chance, data):
    while data:
        size = chance.choice([1, 2, 7, 50, 40_000])
        yield data[:size]
        data = data[size:]


@pytest.fixture
def openssh_10(cleanup, tmp_path):
    return cleanup(Sshd(tmp_path, "UsePAM no", program=OPENSSH_10 / "sshd"))


@pytest.mark.anyio
@pytest.mark.parametrize("server", ["sshd", "dropbear", "openssh_10"])
async def test_random_commands_give_what_ssh_gives(build, account, request, server):
    server, chance = request.getfixturevalue(server), random.Random(server)
    ssh = ["ssh", "-F", "none", "-i", account.key, "-p", str(server.port), "-q"]
    ssh += ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
    async with build(*login_flags(account, server), "--result", "json").serve() as box:
        for form in FORMS * 2:
            command = form.format(*(shlex.quote(noise(chance)) for _ in "01"))
            stdin = noise(chance, 40)
            argv = [*ssh, f"{account.name}@127.0.0.1", command]
            plain = subprocess.run(argv, input=stdin.encode(), capture_output=True)
            ours = (await box.call(command=command, stdin=stdin)).structured_content
            assert [ours[key] for key in ("stdout", "stderr", "exit_code")] == [
                plain.stdout.decode(errors="replace"),
                plain.stderr.decode(errors="replace"),
                plain.returncode,
            ], command


@pytest.mark.quick
@pytest.mark.parametrize("seed", range(30))
def test_frames_are_found_however_the_stream_is_cut(seed):
    chance = random.Random(seed)
    sent = [
        ({"kind": noise(chance), "id": n}, chance.choice([b"", b'\x1e{"kind"\n', b"x" * 70_000]))
        for n in range(6)
    ]
    stream = b"".join(b"motd\x1e\n" + protocol.encode(*frame) for frame in sent)
    reader = protocol.Reader()
    found = [frame for chunk in chunks(chance, stream) for frame in reader.feed(chunk)]
    assert found == [({**message, "size": len(body)}, body) for message, body in sent]


@pytest.mark.quick
@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_stream_gives_frames_or_one_kind_of_error(seed):
    chance = random.Random(seed)
    parts = [*b'\x1e{ } \n "kind": "size": "id": "x" -1 1e9 9 true [ , \xff \x1e'.split(b" ")]
    parts += [b"[" * 5000, protocol.encode({"kind": "answer", "id": 1}, b"body")]
    for _ in range(100):
        with contextlib.suppress(protocol.BadFrame):
            for message, body in protocol.Reader().feed(b"".join(chance.choices(parts, k=12))):
                assert isinstance(message["kind"], str) and message["size"] == len(body)


@pytest.mark.quick
@pytest.mark.parametrize("seed", range(30))
def test_a_stream_keeps_its_ends_and_numbers_their_lines(seed):
    chance = random.Random(seed)
    data, stream = bytes(chance.choices(b"ab\n", k=chance.randrange(3000))), Stream()
    stream.keep = 600
    for chunk in chunks(chance, data):
        stream.add(chunk)
        if chance.random() < 0.02:
            stream.shrink(max(stream.keep // 2, 100))
    pieces = stream.ends(chance.randrange(50), chance.randrange(1, 700))
    for offset, line, piece in pieces:
        assert data[offset:].startswith(piece) and line == 1 + data[:offset].count(b"\n")
    assert len(data) < 50 or pieces[-1].offset + len(pieces[-1].data) == len(data)


@pytest.mark.quick
@pytest.mark.parametrize("seed", range(30))
def test_an_excerpt_is_the_start_the_end_and_a_true_count(seed):
    chance = random.Random(seed)
    text = "".join(chance.choices("abc\n", k=chance.choice([0, 90, 5000, 131_073, 300_000])))
    limit = chance.choice([100, 1000, 30_000])
    capture = Capture(limit)
    for chunk in chunks(chance, text.encode()):
        capture.add(chunk)
    excerpt, short = share([capture.take(final=True).excerpt, Excerpt("short")], limit)
    assert short == Excerpt("short") and len(str(excerpt)) <= limit - 5
    assert text.startswith(excerpt.head) and text.endswith(excerpt.tail)
    assert len(excerpt.head) + excerpt.omitted + len(excerpt.tail) == len(text)
    assert bool(excerpt.omitted) == bool(excerpt.tail) == (len(text) > limit - 5)
    if excerpt.omitted:
        first, last = map(int, re.search(r"lines (\d+)-(\d+)", str(excerpt)).groups())
        assert first == 1 + excerpt.head.count("\n")
        assert last == 1 + text[: len(text) - len(excerpt.tail) - 1].count("\n")


def test_a_character_split_between_two_results_stays_whole():
    capture, parts = Capture(100), []
    for byte in "aé日😀".encode():
        capture.add(bytes([byte]))
        parts.append(str(capture.take(final=False).excerpt))
    assert "".join(parts) == "aé日😀"
