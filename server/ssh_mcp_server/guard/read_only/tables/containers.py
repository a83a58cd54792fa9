"""Containers and clusters. The command that `exec` runs is checked by itself."""

from ...model import shown
from ..usage import ANY, AllBut, Arguments, NotARead, Rule, Usage


def _check_container_name(given: Arguments) -> None:
    for name in given.operands[:1]:
        if not name.is_single:
            raise NotARead(f"the container name {shown(name.text)}")


def _check_pod_name(given: Arguments) -> None:
    if given.dashes_at != 1:
        raise NotARead("a form other than `exec POD -- COMMAND`")
    _check_container_name(given)


DOCKER_EXEC = Usage("i T u= w= user= workdir=", stops=True, script=_check_container_name)
COMPOSE = Usage(
    "f= p= file= project-name= profile=",
    values={"f file": r"[\w/.~-]+\.ya?ml"},  # not a URL, which it would download
    verbs={
        "ps ls logs top images port version": ANY,
        "config": Usage("q quiet services volumes images profiles format="),
        "exec": DOCKER_EXEC,
    },
)
# podman takes these global options after a subcommand too. They name programs and folders.
PODMAN_READ = AllBut(
    "root runroot runtime runtime-flag conmon tmpdir hooks-dir network-cmd-path network-config-dir"
    " storage-driver storage-opt imagestore volumepath db-backend events-backend cpu-profile"
    " memory-profile out module config url ssh identity connection sync"
)


def _engine(read: AllBut, more: dict[str, Rule]) -> Usage:
    verbs: dict[str, Rule] = {
        "ps images logs inspect top stats port diff history events info version": read,
        "container": Usage(verbs={"ls list ps logs inspect top stats port diff": read}),
        "image": Usage(verbs={"ls list inspect history": read}),
        "network volume context node pod secret config plugin": Usage(
            verbs={"ls list ps inspect": read}
        ),
        "service stack": Usage(verbs={"ls ps logs inspect services": read}),
        "system": Usage(verbs={"df info events": read}),
        "exec": DOCKER_EXEC,
    }
    return Usage(verbs=verbs | more)


CLUSTER = "n= namespace= context="
KUBECTL_READ = Usage(
    f"{CLUSTER} A o= l= L= c= f p w all-namespaces output= selector= field-selector= sort-by="
    " show-labels no-headers? container= containers all-containers? previous? follow watch? tail="
    " since= since-time= timestamps prefix client short minify recursive list for= types= as="
    " revision= namespaced? ignore-not-found request-timeout= timeout= raw= show-kind"
    " max-log-requests= limit-bytes= api-group= verbs= label-columns= all"
)
KUBECTL_VERBS: dict[str, Rule] = {
    "get describe logs top events explain version api-resources api-versions": KUBECTL_READ,
    "cluster-info": Usage(CLUSTER, operands=""),
    "config": Usage(verbs={"view current-context get-contexts get-clusters": KUBECTL_READ}),
    "rollout": Usage(CLUSTER, verbs={"status history": KUBECTL_READ}),
    "auth": Usage(verbs={"can-i whoami": KUBECTL_READ}),
}
KUBECTL_EXEC = Usage(f"{CLUSTER} i c= container= --", script=_check_pod_name)
CRICTL = Usage(
    verbs={"ps pods images logs inspect inspectp stats info version": Usage("a q tail= name=")}
)

TABLE: dict[str, Rule] = {
    "docker": _engine(ANY, {"compose": COMPOSE}),
    "podman": _engine(PODMAN_READ, {}),
    "docker-compose": COMPOSE,
    "crictl": CRICTL,
    "kubectl oc": Usage(CLUSTER, verbs=KUBECTL_VERBS | {"exec": KUBECTL_EXEC}),
    "k3s k0s microk8s": Usage(
        verbs={"kubectl": Usage(CLUSTER, verbs=KUBECTL_VERBS), "crictl": CRICTL}
    ),
    "kubeadm": Usage(
        operands="version|token list|certs check-expiration|config images list"
        "|config print (?:init|join)-defaults"
    ),
    "helm": Usage(
        "n= namespace=",
        verbs={
            "list ls status history get version": Usage(
                "A a n= o= all all-namespaces namespace= output= max= revision="
            ),
            "repo": Usage(verbs={"list": Usage()}),
        },
    ),
    "virsh": Usage(
        verbs={"list dominfo domstate domblklist dumpxml net-list pool-list nodeinfo": Usage("all")}
    ),
    "qm pct pvesm pvecm": Usage(operands=r"list|nodes|status|(?:status|config) \d+"),
    "pveversion": Usage("v", operands=""),
}
