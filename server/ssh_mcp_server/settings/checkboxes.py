"""The checkboxes of Claude Desktop's form, which stand for values of other settings."""

from collections.abc import Mapping

from ..errors import BadInput
from . import layers, values, variable

LOOK_ONLY, ASK_FIRST = "look_only", "ask_first"


def as_settings(name: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables, with what each ticked box means written into its setting's."""
    variables = dict(environ)

    def answer(key: str) -> str:
        text = environ.get(variable(name, key), "")
        return "" if layers.is_unset(text) else text

    def is_ticked(key: str) -> bool:
        try:
            return values.switch(answer(key) or "no")
        except ValueError as error:
            raise BadInput(f"{variable(name, key)} {error}.", "Correct it.") from None

    if is_ticked(ASK_FIRST):
        variables[variable(name, "ask")] = answer("ask") + "\nchanges"
    if is_ticked(LOOK_ONLY):
        tools = layers.read({"tools": answer("tools") or "command"}, lambda key: key)["tools"]
        if not {"command", "read"} & set(tools):  # the read tool would see more than they do
            raise BadInput('"Look only" gives the read tool, which tools leaves out.', "Untick it.")
        variables[variable(name, "tools")] = "read"
    return variables
