import pytest
import tomlkit

from support.tracking import change_id

pytestmark = pytest.mark.anyio


async def test_one_call_undoes_a_change_on_every_host(build, new_account, sshd, tmp_path):
    accounts = {"a": new_account(), "b": new_account()}
    files = [account.write("app/conf", name) for name, account in accounts.items()]
    hosts = {
        name: {"host": f"{one.name}@127.0.0.1:{sshd.port}", "key": str(one.key), "track": ["app"]}
        for name, one in accounts.items()
    }
    (tmp_path / "hosts.toml").write_text(tomlkit.dumps({"hosts": hosts}))
    async with build(
        "--from", tmp_path / "hosts.toml", "--fleet", "lab", name="lab"
    ).serve() as lab:
        text = await lab.text("rm app/conf", host="*")
        await lab.text(undo=change_id(text), host="*")
    assert [file.read_text() for file in files] == ["a", "b"]
