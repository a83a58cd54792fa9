"""A tool that brings a checkout up to date."""

import stat

from ..errors import BadInput
from ..files import access, rules
from ..files.lookup import Target
from ..guard.read_only.environment import GIT_SETTINGS
from ..runner import Runner
from . import composed
from .base import Definition, Tool
from .composed import TEXT, Draft


def tools(runner: Runner) -> list[Tool]:
    settings = runner.settings
    about = (
        f"Update the git checkout at path on {settings.name} from its upstream branch."
        " Fast-forward only: it never merges or rebases."
    )
    required = () if settings.cwd or settings.roots else ("path",)
    return [composed.tool(Definition("git_pull", about, {"path": TEXT}, required), _pull)]


async def _pull(draft: Draft) -> str:
    settings, folder = draft.call.settings, draft.arguments.get("path") or "."
    draft.judge("git", "pull", "--ff-only")
    rules.check_form(folder)
    if settings.roots or settings.deny or settings.ask:
        async with access.look_up(draft.call, Target("git_pull", folder)) as checkout:
            checkout.expect(stat.S_IFDIR)
            folder, draft.paths = checkout.name, checkout.texts
            # Without one, git would go up to a checkout that holds the root.
            [marker] = await checkout.store.locate([f"{checkout.place.path}/.git"])
        if settings.roots and not marker.mode:
            raise BadInput(f"{folder} is not the top of a checkout.", "Give that folder.")
    draft.folder = folder
    words = ["pull", "--ff-only", "--no-rebase"]
    if rules.no_free_shell(settings) and {"files", "docker"} & set(settings.tools):
        # A hook may run a file of the checkout, which another tool may have changed.
        options = [word for setting in GIT_SETTINGS for word in ("-c", setting)]
        words = [*options, *words, "--no-recurse-submodules"]
    return await draft.line(["git", *words])
