"""Sends the log where the settings say, without secrets."""

import logging
import os

from ..errors import BadInput
from ..settings import Settings
from . import state
from .secrets import Secrets


def start(settings: Settings) -> None:
    secrets = Secrets(settings)

    class Masking(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return secrets.mask(super().format(record))

    handler: logging.Handler = logging.StreamHandler()
    if settings.log_file:
        path = state.local_path(settings.log_file)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            handler = logging.FileHandler(path, encoding="utf-8")
        except OSError as error:
            raise BadInput(f"Cannot write {path}: {error.strerror}.", "Change log_file.") from None
    handler.setFormatter(Masking("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    # Libraries stay at warning: their debug lines hold whole messages, output included.
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("ssh_mcp_server").setLevel(level)
    logging.getLogger("paramiko").setLevel(logging.CRITICAL)  # its failures reach us as errors
