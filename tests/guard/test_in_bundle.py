def test_a_built_bundle_gives_the_verdicts(bundle_for):
    bundle = bundle_for("--allow", r"^(echo|top)\b", "--deny", "secret", "--tools", "command")
    assert bundle.verb("run", "echo hi 2>/dev/null").stdout == "hi\n"
    for command, rule in [
        ("echo hi > file", "allow"),
        ("echo secret", "deny"),
        ("echo hi; top", "interactive"),
    ]:
        result = bundle.verb("run", "--dry-run", command)
        assert result.returncode == 126
        assert f"rule {rule}" in result.stdout + result.stderr
