"""Crosses the limits of table.py with its ways in, through built bundles."""

import asyncio
import json
import re
import zipfile

import mcp_types as types
import pytest

from limits import table
from limits.table import LIMITS, Attach, Call, Verb
from ssh_mcp_build import manifest
from ssh_mcp_server.cli import VERBS
from ssh_mcp_server.settings import FROM_FORM, variable

pytestmark = pytest.mark.anyio
each_limit = pytest.mark.parametrize(
    "limit",
    [pytest.param(k, marks=[pytest.mark.xdist_group("srt")] * (k == "srt")) for k in LIMITS],
)


async def fault_in(way, limit, scene, bundle, served=None, **defaults):
    """What is wrong with one cell of the table, if anything is."""
    canary = scene.canary()
    done = await canary.attempt(way.steps, bundle, served, **defaults)
    said = [text[-300:] for text in canary.said]
    if "Internal error" in str(canary.said) or "Traceback" in str(canary.said):
        return f"{way.steps} crashed: {said}"
    if limit in ("none", "audit") or limit in way.passes:
        if done != way.does:
            return f"{way.steps} should do {set(way.does)}, and did {done}: {said}"
    elif through := done & LIMITS[limit].stops:
        return f"{way.steps} got through with {through}: {said}"
    if limit == "audit":
        log = (bundle.home / "audit").read_text()
        if canary.secret in log or canary.subject not in log:
            return f"{way.steps} is not in the audit log, or its output is"
    return None


async def cross(together, alone, limit, scene, bundle, served, **defaults):
    """The ways in `alone` would disturb the others."""
    alive = await served.call("read", command="echo alive", **defaults)
    assert "alive\n" in alive.content[0].text  # a bundle that does nothing would pass every row
    places = asyncio.Semaphore(6)

    async def in_turn(way):
        async with places:
            return await fault_in(way, limit, scene, bundle, served, **defaults)

    faults = await asyncio.gather(*map(in_turn, together))
    faults += [await in_turn(way) for way in alone]
    assert not any(faults), "\n".join(filter(None, faults))


def form_answers(limit, scene, bundle):
    """All that the bundle starts with. It must refuse the others."""
    words = {"user": scene.account.name, "port": scene.sshd.port, **vars(scene.account)}
    answers = {FROM_FORM: "1"}
    for key, field in (table.FORM | (table.SANDBOX_FORM if limit == "srt" else {})).items():
        answer = {variable("box", key): field.answer.format(**words)}
        if limit in field.refused_by:
            assert "This bundle was built" in bundle.verb("config", env=answer).stderr, key
        elif limit not in field.passes:
            answers |= answer
    return answers


@each_limit
async def test_no_way_in_gets_past(scene, unlimited, limit):
    bundle, fleet = scene.build(limit), scene.build_fleet(limit)

    async def person(context, params):
        """Who must allow each forward, but says no to all if the limit is that they are asked."""
        return types.ElicitResult(action="decline" if limit.startswith("ask") else "accept")

    async with scene.beside(unlimited):
        async with bundle.serve(env=scene.env, elicitation_callback=person) as served:
            ways = [*table.EACH_TOOL, *table.EACH_ARGUMENT, *table.VERBS]
            await cross(ways, [table.RECONNECTING], limit, scene, bundle, served)
        async with bundle.serve(env=form_answers(limit, scene, bundle)) as served:
            served.name = table.FORM["tool_name"].answer
            await cross(table.EACH_TOOL, table.UNDOING, limit, scene, bundle, served)
        async with fleet.serve(env=scene.env, elicitation_callback=person) as served:
            await cross(table.EACH_TOOL, table.FLEET, limit, scene, fleet, served, host="box")


@pytest.mark.xdist_group("srt")
async def test_a_revert(new_scene):
    """All limits at once, since it takes a minute of waiting."""

    async def under(limit, scene, bundle):
        async with bundle.serve() as served:
            await served.call("read", command="echo")
            (scene.account.home / ".ssh/authorized_keys").unlink()
            return await fault_in(table.LOCKED_OUT, limit, scene, bundle, served)

    scenes = {limit: new_scene() for limit in LIMITS}
    tries = [under(k, scene, scene.build(k, "--longest-wait", 150)) for k, scene in scenes.items()]
    faults = dict(zip(LIMITS, await asyncio.gather(*tries), strict=True))
    assert not any(faults.values()), faults


def uses_of(tool):
    """Each argument, and each value of one that has a fixed choice."""
    for name, schema in (tool.input_schema["properties"] or {"no arguments": {}}).items():
        yield name
        yield from ((name, value) for value in schema.get("enum", ()))


async def test_every_way_in_has_a_row(scene):
    ways = [*table.EACH_TOOL, *table.EACH_ARGUMENT, *table.FLEET, *table.VERBS]
    ways += [*table.UNDOING, table.RECONNECTING, table.LOCKED_OUT]
    steps = [step for way in ways for step in way.steps]
    calls = [step for step in steps if isinstance(step, Call)]
    tried = {(tool, name) for tool, given in calls for name in (*given, *given.items())}
    in_fleet = [step for way in [*table.EACH_TOOL, *table.FLEET] for step in way.steps]
    tried |= {(step.tool, "host") for step in in_fleet if isinstance(step, Call)}
    single, templates = scene.build("none", *table.TRACK), []
    for bundle in (single, scene.build_fleet("none")):
        async with bundle.serve(env=scene.env) as served:
            tools = (await served.client.list_tools()).tools
            templates += (await served.client.list_resource_templates()).resource_templates
        offered = {(tool.name.partition("_")[2], use) for tool in tools for use in uses_of(tool)}
        assert offered - tried == set()
    assert [template.uri_template for template in templates] == table.RESOURCES

    lines = [step.words for step in steps if isinstance(step, Verb | Attach)]
    assert {words[0] for words in lines} | table.OTHER_VERBS.keys() == VERBS.keys()
    for verb in VERBS.keys() - table.OTHER_VERBS.keys():
        options = re.findall(r"\[(--[\w-]+)", single.verb(verb, "--help").stdout)
        assert set(options) <= {word for words in lines if words[0] == verb for word in words}

    with zipfile.ZipFile(single.pyz.with_suffix(".mcpb")) as extension:
        form = json.loads(extension.read("manifest.json"))["user_config"]
    fields = {*form, *manifest.QUESTIONS, *manifest.FORMER_FIELDS}  # some are for other hosts
    assert {*table.FORM, *table.SANDBOX_FORM, *table.OTHER_FIELDS} == fields
