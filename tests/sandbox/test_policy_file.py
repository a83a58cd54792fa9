import json
import random

import pytest

from ssh_mcp_server.remote.protocol import Failure
from ssh_mcp_server.remote.sandbox.policy import KEYS, Policy
from support.hosts import NODE, NPM_BIN, sh

CLEAN = json.dumps({"filesystem": {"allowWrite": ["~/wörk/**", "src"], "denyRead": []}}, indent=2)
LIST_KEYS = """
const found = {};
const walk = ({ _def: d, shape }, at) => {
  if (d.innerType ?? d.schema) walk(d.innerType ?? d.schema, at);
  else if (d.typeName == "ZodArray") walk(d.type, at + "[]");
  else if (shape) {
    found[at] = { keys: Object.keys(shape), strict: d.unknownKeys == "strict" };
    for (const key in shape) walk(shape[key], at ? at + "." + key : key);
  }
};
import(process.argv[1]).then((srt) => {
  walk(srt.SandboxRuntimeConfigSchema, "");
  console.log(JSON.stringify(found));
});
"""


def read(content):
    return Policy(content.encode() if isinstance(content, str) else content, "/home/u", "/srv")


@pytest.mark.quick
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_policy_reads_the_same_however_it_was_saved(encoding):
    policy = read(CLEAN.replace("\\u00f6", "ö").replace("\n", "\r\n").encode(encoding))
    assert [entry.path for entry in policy.entries] == ["/home/u/wörk", "/srv/src"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ('{"filesystem": {},\n}', "line 2"),
        ("[" * 60_000, "not valid JSON"),
        (" " * 70_000, "over 65,536 bytes"),
        ("[]", "not a JSON object"),
        (CLEAN.replace("denyRead", "denyread"), "line 7: .*'denyread'.*Did you mean denyRead"),
        (CLEAN.replace("denyRead", "allowWrite"), "line 7: allowWrite is given twice"),
        ('{"allowedDomains": []}', "belongs in network"),
        ('{"credentials": {"files": [{"path": "/a", "mod": "deny"}]}}', "Did you mean mode"),
        ('{"filesystem": null}', "filesystem is not an object"),
        ('{"filesystem": {"denyRead": "~/a"}}', "denyRead is not a list"),
        ('{"filesystem": {"denyRead": [1]}}', "not a path"),
        ('{"filesystem": {"denyRead": [{"path": "/a"}]}}', "not a path"),
        ('{"filesystem": {"denyRead": ["$HOME/a"]}}', "not a path that srt understands"),
        ('{"filesystem": {"denyRead": ["~/a "]}}', "not a path that srt understands"),
        ('{"filesystem": {"denyWrite": ["~/work/*.pem"]}}', "is a pattern"),
        ('{"filesystem": {"denyRead": ["/**/*.pem"]}}', "a pattern from the root"),
        ('{"filesystem": {"disabled": true}}', "every file writable"),
        ('{"filesystem": {"default": "allow"}}', "every file writable"),
        ('{"network": {\n"allowAllUnixSockets": true}}', "line 2: .*Docker"),
        ('{"allowNestedUserNamespaces": true}', "undo what is denied"),
        (json.dumps({"filesystem": {"denyRead": ["/a"] * 501}}), "over 500 paths"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_policy_names_its_cause(content, message):
    with pytest.raises(Failure, match=message):
        read(content)


@pytest.mark.quick
def test_any_json_is_read_or_refused():
    chance = random.Random(4)
    keys = ["filesystem", "credentials", "network", "files", "denyRead", "path", "literal"]

    def anything(depth):
        if not depth or chance.random() < 0.1:
            return chance.choice([None, True, 0, "", "~/a", "\ud800", "**", [], {}])
        if chance.random() < 0.2:
            return [anything(depth - 1)]
        return {chance.choice(keys): anything(depth - 1)}

    accepted = 0
    for _ in range(5000):
        try:
            policy = read(json.dumps(anything(chance.randint(1, 5))))
        except Failure:
            continue
        accepted += 1
        assert all(entry.path.startswith("/") for entry in policy.entries)
    assert accepted > 20


def test_we_know_each_key_of_the_sections_where_srt_ignores_strangers():
    schema = (NPM_BIN / "srt").resolve().parent / "sandbox/sandbox-config.js"
    found = json.loads(sh(NODE, "-e", LIST_KEYS, schema))
    callbacks = {"ruleCallbacks", "filterRequest"}  # which JSON cannot hold
    assert {name: set(keys.split()) for name, keys in KEYS.items()} == {
        name: set(section["keys"]) - callbacks
        for name, section in found.items()
        if not name.startswith("windows") and (name in KEYS or not section["strict"])
    }
