"""Stand-ins for the three ways in which antivirus stops a PowerShell."""

import pytest

ERROR_ID = "+ FullyQualifiedErrorId : ScriptContainedMaliciousContent"
BLOCKS = {
    "echo This script contains malicious content and has been blocked >&2": "antivirus blocked",
    f"echo Dieses Skript wurde blockiert. {ERROR_ID} >&2": "antivirus blocked",
    "echo Access is denied. >&2": "antivirus may have stopped it",
    "kill -9 $$": "antivirus may have stopped it",
}


@pytest.mark.anyio
async def test_the_error_names_antivirus(bundle_for, account):
    account.write(".bashrc", "PATH=~/bin:/usr/bin:/bin\n")
    async with bundle_for("--shell", "powershell").serve() as box:
        for block, words in BLOCKS.items():
            for name in ("pwsh", "powershell"):
                account.write(f"bin/{name}", f"#!/bin/sh\n{block}\nexit 1\n", 0o755)
            refusal = await box.error("1")
            assert "Nothing ran" in refusal and words in refusal
            assert words != "antivirus blocked" or "PATH" not in refusal
