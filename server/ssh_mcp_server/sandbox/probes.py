"""Words what the host's probes found."""

from collections.abc import Iterable

from ..remote.sandbox.remedies import REPAIR

__all__ = ["REPAIR", "failures"]


def failures(outcomes: Iterable[list[str]]) -> str:
    return " ".join(f"Failed: {probe} ({failure})." for probe, failure in outcomes if failure)
