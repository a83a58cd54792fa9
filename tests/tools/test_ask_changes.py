"""`ask changes` through every tool."""

import pytest

from ssh_mcp_server.person import Caller

pytestmark = pytest.mark.anyio


class Declining(Caller):
    asked = 0

    async def approve(self, question):
        self.asked += 1
        return False


async def test_only_changes_are_asked_about(new_box, account, local):
    file = account.write("app/changes", "old")
    account.write("bin/docker", "#!/bin/sh\necho ran $1", 0o755)
    (local / "f").write_text("new")
    box, person = new_box(ask=("changes",)), Declining()
    for verb, arguments, said in [
        ("", {"command": "cat app/changes; printenv GIT_OPTIONAL_LOCKS"}, "old0"),
        ("read_file", {"path": "app/changes"}, "old"),
        ("list_directory", {"path": "app"}, "changes"),
        ("download", {"remote_path": "app"}, "1 new"),
        ("download", {"remote_path": "app/changes"}, "Downloaded"),
        ("docker_logs", {"container": "web"}, "ran logs"),
        ("docker_exec", {"container": "web", "command": "ls"}, "ran exec"),
    ]:
        assert said in (await box.reply(verb, person, **arguments)).text
    assert not person.asked
    changes = [
        ("", {"command": "sed -i s/old/new/ app/changes"}),
        ("write_file", {"path": "app/changes", "content": "new"}),
        ("edit_file", {"path": "app/changes", "old_text": "old", "new_text": "new"}),
        ("upload", {"local_path": "f", "remote_path": "app/changes"}),
        ("download", {"remote_path": "app/changes", "local_path": "f"}),
        ("download", {"remote_path": "app"}),
        ("git_pull", {"path": "app"}),
        ("docker_restart", {"container": "web"}),
        ("docker_exec", {"container": "web", "command": "rm x"}),
    ]
    for verb, arguments in changes:
        assert "approval" in await box.error(verb, caller=person, **arguments), verb
    assert (person.asked, file.read_text()) == (len(changes), "old")
