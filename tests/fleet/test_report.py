import json
import random

import pytest

from ssh_mcp_server.fleet import report
from ssh_mcp_server.results.excerpt import Excerpt
from ssh_mcp_server.results.result import Result

pytestmark = pytest.mark.quick


def result(stdout, code=0, **more):
    return Result(Excerpt(stdout), Excerpt(), code, 1, f"exit {code}", **more)


def test_equal_results_are_grouped_and_failures_lead():
    results = {
        "a": result("same\n", notes=["new key"]),
        "b": result("same\n", 1),
        "c": result("same\n"),
    }
    assert report.Summary(results, "lab", "all-1").as_text(1000) == (
        "== b ==\nsame\n[exit 1]\n== a, c ==\nsame\n[a: new key]\n[exit 0]"
    )


def test_a_flood_on_one_host_leaves_the_others_whole():
    results = {"loud": result("x" * 50_000), "quiet": result("all of it\n")}
    text = report.Summary(results, "lab", "all-1").as_text(1000)
    assert text.endswith("== quiet ==\nall of it\n[exit 0]")
    assert f"[... {50_000 - text.count('x') + text.count('exit'):,} bytes left out" in text
    assert len(text) > 900


def test_any_results_fit_max_output():
    chance = random.Random(8)
    for _ in range(150):
        most = chance.choice([100, 700, 30_000])
        results = {
            f"host{n}": result(chance.choice('x"\0é\n') * chance.choice([0, n, 3000]), n % 3)
            for n in range(chance.choice([1, 5, 80]))
        }
        summary = report.Summary(results, "lab", "all-1", unfinished=1)
        text = summary.as_text(most)
        assert len(text) <= most and text.endswith("to kill them]")
        data = summary.as_data(most)
        assert len(json.dumps(data, ensure_ascii=False)) <= most
        listed = [host for group in data["results"] for host in group["hosts"]]
        assert len(listed) + data.get("hosts_left_out", 0) == len(results)
        assert most < 30_000 or all(name in text and name in listed for name in results)
