"""The diff that the person reads."""

import pytest

from ssh_mcp_server.tracking import diff

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(("most", "is_cut_short"), [(diff.MAX_STEPS, False), (10_000, True)])
def test_a_comparison_that_is_cut_short_still_shows_both_texts(monkeypatch, most, is_cut_short):
    monkeypatch.setattr(diff, "MAX_STEPS", most)
    old = [f"{number}" for number in range(500)]
    new = [f"{number}{'x' * (number % 2)}" for number in range(500)]
    _, *lines = diff._hunks("\n".join([*old, ""]), "\n".join([*new, ""]), patterns=())
    assert [line[1:] for line in lines if line[0] != "+"] == old
    assert [line[1:] for line in lines if line[0] != "-"] == new
    assert (sum(line[0] == " " for line in lines) < 250) == is_cut_short
