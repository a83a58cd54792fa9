"""The variables that every command of the read tool must be started with."""

# Without these, git runs programs that the repository names. A bare repository counts because a
# cloned project can carry one, configuration and all, as an ordinary folder.
GIT_SETTINGS = (
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "log.showSignature=false",
    "safe.bareRepository=explicit",
)
READ_ONLY_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",  # or `git status` rewrites the index
    "GIT_NO_LAZY_FETCH": "1",
    # This is how git passes on its own -c. GIT_CONFIG_COUNT would be ignored before git 2.31.
    "GIT_CONFIG_PARAMETERS": " ".join(f"'{setting}'" for setting in GIT_SETTINGS),
}
