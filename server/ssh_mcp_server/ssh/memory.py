"""What one attempt to log in leaves for the next."""

from dataclasses import dataclass, field
from enum import Enum, auto


class Password(Enum):
    """What the host has made of the password that is set or stored."""

    UNPROVED = auto()
    ACCEPTED = auto()
    SUSPECT = auto()
    REJECTED = auto()  # it is not sent again, since that could lock the account


# A link may break while the password is on its way, but some hosts also refuse one by hanging up.
AFTER_A_HANG_UP = {
    Password.ACCEPTED: Password.UNPROVED,
    Password.UNPROVED: Password.SUSPECT,
    Password.SUSPECT: Password.REJECTED,
}


@dataclass
class Memory:
    password: Password = Password.UNPROVED
    favourite_keys: list[bytes] = field(default_factory=list)  # those that the host accepted
    why_ssh: str | None = None  # what paramiko has turned out to lack
    starts_slowly: bool = False  # ssh gave up on it before its first answer after a login
    declined_host_key: str | None = None  # the person is not asked about it again
    notices: list[str] = field(default_factory=list)  # for the user, with the next result
