"""Seeded edits to a healthy node, drawn from the tables in src/kube. Nothing here knows which of them are fatal."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

TABLES = Path(__file__).resolve().parents[2] / "src/kube"
PKI = "/etc/kubernetes/pki"
# The kubelet and the API server have most of the flags, and get most of the edits in the field.
SHARES = {"kubelet": 7, "kube-apiserver": 5, "kube-controller-manager": 3, "kube-proxy": 3, "kube-scheduler": 2}
# These end a healthy daemon on purpose, or need a part of the machine that the container withholds.
UNTESTABLE = re.compile(
    r"^(help|version|cleanup.*|init-?only|write-config-to|run-?once|apiVersion|kind)$"
    r"|conntrack|cgroup|oom-?score|swap-?on|kernel|max-?open-?files|enforce-?node|container-?runtime(-?endpoint)?$"
    r"|image-?service|^(win|windows)",
    re.IGNORECASE,
)
NAMES_A_FILE = re.compile(r"(file|config|kubeconfig|certificate|client-key|manifest)$", re.IGNORECASE)
FILES = ["/srv/missing/file", "/srv/empty", "/srv/folder", "/srv/prose", f"{PKI}/ca.crt", f"{PKI}/sa.key"]
WHOLE = ["1", "5", "30", "100", "2000", "0", "-1", "70000", "0x10", "1.5", "10s", "80%", "ten", "", "3000000000"]
DECIMAL = ["0.01", "0.5", "20", "0", "-1", "1,5", "50%", ""]
RESOURCES = ["cpu=100m", "cpu=1,memory=1Gi", "memory=1GB", "mem=1Gi", "cpu", "cpu=-1"]
# The addresses are loopback or malformed: whether any other can be bound is not for a check of files to know.
BY_TYPE = {
    "bool": ["true", "false", "True", "0", "yes", "off", ""],
    "int": WHOLE,
    "int32": WHOLE,
    "int64": WHOLE,
    "uint": WHOLE,
    "uint32": WHOLE,
    "float": DECIMAL,
    "float32": DECIMAL,
    "duration": ["10s", "45s", "2m", "1h30m", "500ms", "0", "-5s", "30", "1d", "5min", ""],
    "quantity": ["1Mi", "0", "64k", "1MB", "lots"],
    "ip": ["0.0.0.0", "127.0.0.1", "localhost", "127.0.0.256", "127.0.0.1:80", "127.0.0.0/8"],
    "ipport": ["127.0.0.1:11000", "0.0.0.0:11001", "127.0.0.1", ":11002", "localhost:11003", "127.0.0.1:70000"],
    "portRange": ["30000-32767", "20000-40000", "80:32767", "32767-30000", "1-70000"],
    "taints": ["gpu=true:NoSchedule", "gpu:NoExecute", "gpu=true", "gpu=true:noschedule"],
    "Level": ["0", "3", "debug", "-1"],
    "moduleSpec": ["server=2", "server", "server=high"],
    "ProxyMode": ["iptables", "iptable", "IPTABLES", "userspace"],
}
# For the types that say little, the first pattern that matches the name gives the values.
BY_NAME = {
    r"cidrs?$|ip-?range|nodeport-?addresses": ["10.90.0.0/16", "10.90.0.0", "10.90.0.0/33", "10.90.0.0/16,fd90::/112"],
    r"^(kube|system)-?reserved$": RESOURCES,
    r"^eviction-?(hard|soft)$": ["memory.available<100Mi", "nodefs.available<1%", "memory.available<1GB", "memory<1Gi"],
    r"labels$": ["pool=gpu", "pool=a+b", "node-role.kubernetes.io/worker=", "pool"],
    r"tls-?min": ["VersionTLS12", "VersionTLS13", "1.2", "TLS12"],
    r"cipher": ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256"],
    r"admission-plugins": ["NodeRestriction", "AlwaysPullImages", "NodeRestrictions", "PodPreset"],
    r"authorization.mode": ["AlwaysAllow", "Webhook", "Node,RBAC", "rbac"],
    r"(dir|path|directory)$": ["/srv/folder", "/srv/new"],
    r"address$|-ip$|dns$": BY_TYPE["ip"],
    r"size$": ["10Mi", "10MB", "10"],
}
ANY_TEXT = ["example", "Example_1", "none", "a=b", ""]
YAML_MISFITS = ['"5"', '"true"', "5", "[a]", "{a: b}", "text"]


@dataclass(frozen=True)
class Edit:
    component: str
    kind: str
    # A word that is added to the component's flags or, for the kind "config", a line of the kubelet's config file.
    text: str


def rows(name: str) -> list[list[str]]:
    lines = [line for line in (TABLES / name).read_text().splitlines() if not line.startswith("#")]
    return [(line.split("\t") + [""] * 6)[:6] for line in lines]


def minor_of(version: str) -> int:
    return int(version.split(".")[1])


class Editor:
    def __init__(self, version: str, seed: int) -> None:
        self.random = Random(f"{version} {seed}")
        self.minor = minor_of(version)
        self.flags = [row for row in rows("flags.tsv") if not UNTESTABLE.search(row[0])]
        self.gates = [row[0] for row in rows("feature-gates.tsv")]
        self.live_gates = [
            row[0] for row in rows("feature-gates.tsv") if self.covers(row[1], "") and not self.ended(row[4])
        ]
        fields = [row for row in rows("config-schema.tsv") if row[1] == "kubelet" and self.covers(row[3], row[4])]
        lists = tuple(f"{row[0]}." for row in fields if row[2] == "[]struct")
        self.fields = [row for row in fields if not UNTESTABLE.search(row[0]) and not row[0].startswith(lists)]

    def covers(self, first: str, last: str) -> bool:
        return minor_of(first) <= self.minor and (not last or self.minor <= minor_of(last))

    def ended(self, removed_from: str) -> bool:
        return bool(removed_from) and minor_of(removed_from) <= self.minor

    def own_flags(self, component: str) -> list[list[str]]:
        owner = component.removeprefix("kube-")
        return [row for row in self.flags if owner in row[2].split(",") and self.covers(row[3], row[4])]

    def misspelt(self, name: str) -> str:
        at = self.random.randrange(len(name))
        return self.random.choice([name + "s", name[:at] + name[at] + name[at:], name[:at] + name[at + 1 :] or "x"])

    def value(self, name: str, go_type: str) -> str:
        if go_type in BY_TYPE:
            return self.random.choice(BY_TYPE[go_type])
        if NAMES_A_FILE.search(name):
            return self.random.choice(FILES)
        matching = [values for pattern, values in BY_NAME.items() if re.search(pattern, name, re.IGNORECASE)]
        return self.random.choice(matching[0] if matching else ANY_TEXT)

    def name_edit(self, component: str) -> str:
        """A typo, a config field, or a flag of any component and version."""
        own = self.random.choice(self.own_flags(component))
        other = self.random.choice(self.flags)
        field = re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "-", self.random.choice(self.fields)[0]).lower()
        name, go_type = self.random.choice([(self.misspelt(own[0]), own[1]), (other[0], other[1]), (field, "bool")])
        return f"--{name}={BY_TYPE.get(go_type, ANY_TEXT)[0]}"

    def value_edit(self, component: str) -> str:
        name, go_type, *_ = self.random.choice(self.own_flags(component))
        return f"--{name}={self.value(name, go_type)}"

    def file_edit(self, component: str) -> str:
        names = [row[0] for row in self.own_flags(component) if NAMES_A_FILE.search(row[0])]
        return f"--{self.random.choice(names)}={self.random.choice(FILES)}"

    def gate_edit(self, _: str) -> str:
        live = self.random.choice(self.live_gates)
        name = self.random.choice(
            [live, live, live, f"kube:{live}", self.misspelt(live), self.random.choice(self.gates)]
        )
        return f"--feature-gates={name}={self.random.choice(['true', 'false'])}"

    def config_edit(self, _: str) -> str:
        path, _, field_type, *_tracks = self.random.choice(self.fields)
        value = self.value(path, field_type) or '""'
        if field_type.startswith("[]"):
            value = f"[{value}]"
        if field_type.startswith("{}"):
            value = "{" + re.sub("[=<]", ": ", value) + "}"
        if self.random.random() < 0.25:
            value = self.random.choice(YAML_MISFITS)
        outermost, *inner = path.split(".")
        for key in reversed(inner):
            value = f"{{{key}: {value}}}"
        return f"{outermost}: {value}"

    def edit(self) -> Edit:
        component = self.random.choices(list(SHARES), list(SHARES.values()))[0]
        kinds: dict[str, tuple[Callable[[str], str], int]] = {
            "name": (self.name_edit, 3),
            "value": (self.value_edit, 10),
            "file": (self.file_edit, 3),
            "gate": (self.gate_edit, 3),
            "config": (self.config_edit, 8 if component == "kubelet" else 0),
        }
        kind = self.random.choices(list(kinds), [weight for _, weight in kinds.values()])[0]
        return Edit(component, kind, kinds[kind][0](component))
