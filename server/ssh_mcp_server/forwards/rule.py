"""Which bundles may forward. This loads before the handshake, so it imports little."""

from ..errors import Refused
from ..settings import Settings, wrapper


def refusal(settings: Settings) -> Refused | None:
    wrapped = wrapper.parse(settings.wrapper)
    if settings.allow_lists:
        cause = "a server on the host could do what the allow-list does not allow"
    elif wrapped.words and not wrapped.srt:
        cause = "it would reach the host's own ports, outside the wrapper"
    elif settings.shell == "cli":
        cause = "this is a device's command line"
    else:
        return None
    return Refused("forward", f"Refused by rule forward: {cause}.", "The user can run ssh -L.")
