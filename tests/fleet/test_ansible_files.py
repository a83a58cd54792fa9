"""Inventories that the real ansible-inventory reads for us."""

import os

import pytest

from ssh_mcp_server.errors import BadInput
from support.hosts import PARTS

INI = """\
[hosts]
web[1:2].example.com ansible_port=2222
localhost ansible_connection=local
[switches]
core ansible_ssh_common_args='-o KexAlgorithms=+diffie-hellman-group14-sha1 -oUser="{{ x | y }}"'
edge ansible_ssh_common_args='-oHostKeyAlgorithms=+ssh-rsa -o UserKnownHostsFile=/dev/null'
[switches:vars]
ansible_user="{{ admin }}-net"
"""


@pytest.fixture(autouse=True)
def ansible(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{PARTS}/peers/bin")


def test_a_project_with_its_config_and_group_variables(planned, source, home):
    (home / "site/inventories/prod/group_vars").mkdir(parents=True)
    source(INI, "site/inventories/prod/hosts")
    source("admin: ops\nansible_password: hunter2", "site/inventories/prod/group_vars/all.yml")
    source("[defaults]\nremote_user = deploy\nprivate_key_file = keys/k", "site/ansible.cfg")
    plan = planned("site/inventories/prod/hosts")
    web = {"user": "deploy", "port": 2222, "key": "~/site/keys/k"}
    assert {bundle.name: bundle.settings for bundle in plan.bundles} == {
        "web1-example-com": {"host": "web1.example.com", **web},
        "web2-example-com": {"host": "web2.example.com", **web},
        "edge": {
            "host": "edge",
            "user": "ops-net",
            "key": "~/site/keys/k",
            "ssh_options": ["HostKeyAlgorithms=+ssh-rsa"],
        },
    }
    assert "core is left out: ansible_ssh_common_args is a template" in str(plan.notes)
    assert "hunter2" not in repr(plan)


def test_groups_choose_hosts(hosts, source):
    path = source("[web]\nw[1:2]\n[db]\npg\n[other]\nx\n[prod:children]\nweb\ndb\n", "hosts.ini")
    assert sorted(hosts(path, names=["web"])) == ["w1", "w2"]
    assert sorted(hosts(path, names=["prod"])) == ["pg", "w1", "w2"]


def test_yaml_under_any_name(hosts, source):
    path = source("all:\n  hosts:\n    db:\n      ansible_host: 192.0.2.1\n", "staging")
    assert hosts(path) == {"db": {"host": "192.0.2.1"}}


def test_a_byte_order_mark_is_named_where_ansible_would_misread_it(hosts, source):
    for text in ("[web]\r\nweb1\r\n", "# ours\n[web]\nweb1\n"):
        with pytest.raises(BadInput, match="byte order mark"):
            hosts(source(f"\ufeff{text}", "hosts.ini"))
    assert list(hosts(source("\ufeffall:\n  hosts:\n    db:\n", "hosts.yml"))) == ["db"]


def test_a_file_that_ansible_cannot_parse_is_an_error(hosts, source):
    with pytest.raises(BadInput, match="ansible-inventory failed") as caught:
        hosts(source("[web]\nweb1 ansible_password=x hunter2\n", "hosts.ini"))
    assert "hunter2" not in str(caught.value)


def test_a_folder_may_hold_a_plugin_that_cannot_run(planned, source, home, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    (home / "site").mkdir()
    source("[web]\nw1\n", "site/hosts")
    source("plugin: not.installed.cloud\n", "site/cloud.yml")
    plan = planned("site")
    assert [bundle.name for bundle in plan.bundles] == ["w1"]
    assert "the hosts of cloud.yml are left out" in str(plan.notes)
    source("[db]\ndb1\n[db:vars]\nhunter2\nansible_port=2222\n", "site/more")
    with pytest.raises(BadInput, match=r"failed to parse .*site/more"):
        planned("site")


@pytest.mark.quick
@pytest.mark.parametrize(
    "text", [INI, "---\nall:\n", "web1\n192.0.2.1  # db\n", '{"all": {"hosts": {"a": null}}}']
)
def test_without_ansible_we_say_how_to_get_it(hosts, source, monkeypatch, text):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BadInput, match="uv tool install ansible-core"):
        hosts(source(text, "hosts"))
