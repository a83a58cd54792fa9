"""The options of ssh that decide whether a login works, or restrict it, and have no setting."""

from ..ssh.config_file import usual_name

ALGORITHMS = (
    *("KexAlgorithms", "HostKeyAlgorithms", "PubkeyAcceptedAlgorithms", "CASignatureAlgorithms"),
    *("Ciphers", "MACs"),
)
PATHS = (
    *("IdentityFile", "CertificateFile", "IdentityAgent", "PKCS11Provider", "SecurityKeyProvider"),
    *("RevokedHostKeys", "ControlPath"),
)
OTHERS = (
    *("AddressFamily", "BindAddress", "BindInterface", "ConnectTimeout", "IPQoS"),
    *("HostKeyAlias", "StrictHostKeyChecking", "CheckHostIP", "VerifyHostKeyDNS"),
    *("UserKnownHostsFile", "GlobalKnownHostsFile", "KnownHostsCommand", "RequiredRSASize"),
    *("IdentitiesOnly", "PreferredAuthentications", "PubkeyAuthentication", "BatchMode"),
    *("PasswordAuthentication", "KbdInteractiveAuthentication", "NumberOfPasswordPrompts"),
    *("GSSAPIAuthentication", "GSSAPIDelegateCredentials", "GSSAPIKeyExchange"),
    *("HostbasedAuthentication", "ProxyUseFdpass"),
)
KEYWORDS = {keyword.lower(): keyword for keyword in (*ALGORITHMS, *PATHS, *OTHERS)}


def written(keyword: str, value: str) -> str | None:
    """As an item of `ssh_options`. None for other options, and for one that turns off a check."""
    if not (name := KEYWORDS.get(usual_name(keyword))):
        return None
    if name == "StrictHostKeyChecking" and value.lower() not in ("yes", "true"):
        return None
    if name.endswith("KnownHostsFile") and value.lower() in ("/dev/null", "nul", "none"):
        return None
    needs_quotes = name in PATHS and " " in value and not value.startswith('"')
    return f'{name}="{value}"' if needs_quotes else f"{name}={value}"
