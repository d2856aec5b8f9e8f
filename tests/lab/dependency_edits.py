"""Seeded edits to etcd's static pod and to containerd's config. Nothing here knows which of them are fatal.

The names come from the programs' own `--help` and `config default`, and from the lists here, never from src/kube.
"""

import copy
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from edits import PKI

ADDRESS = "10.78.0.10"
CERTS = f"{PKI}/etcd"
CONFIG = "/etc/containerd/config.toml"


@dataclass(frozen=True)
class Case:
    """What a daemon is started with."""

    # The edit, for a person to read.
    text: str
    flags: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    # Without data etcd bootstraps, and only then does it read some of its flags.
    has_data: bool = True


def output_of(*command: str) -> str:
    return subprocess.run(command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def misspelt(random: Random, name: str) -> str:
    at = random.randrange(len(name))
    return random.choice([name + "s", name[:at] + name[at] + name[at:], name[:at] + name[at + 1 :] or "x"])


# As kubeadm writes them.
ETCD_FLAGS = {
    "advertise-client-urls": f"https://{ADDRESS}:2379",
    "cert-file": f"{CERTS}/server.crt",
    "client-cert-auth": "true",
    "data-dir": "/var/lib/etcd",
    "initial-advertise-peer-urls": f"https://{ADDRESS}:2380",
    "initial-cluster": f"n1=https://{ADDRESS}:2380",
    "key-file": f"{CERTS}/server.key",
    "listen-client-urls": f"https://127.0.0.1:2379,https://{ADDRESS}:2379",
    "listen-metrics-urls": "http://127.0.0.1:2381",
    "listen-peer-urls": f"https://{ADDRESS}:2380",
    "name": "n1",
    "peer-cert-file": f"{CERTS}/peer.crt",
    "peer-client-cert-auth": "true",
    "peer-key-file": f"{CERTS}/peer.key",
    "peer-trusted-ca-file": f"{CERTS}/ca.crt",
    "snapshot-count": "10000",
    "trusted-ca-file": f"{CERTS}/ca.crt",
}
PEM_FILES = [f"{CERTS}/{name}" for name in ("gone.crt", "ca.crt", "peer.crt", "peer.key", "server.key", "empty", "")]
# The first pattern that matches "NAME=DEFAULT" gives the values.
ETCD_VALUES = {
    r"=(true|false)$": ["true", "false", "True", "0", "yes", "off", ""],
    r"=(\d+[hms]+)+$|batch-interval": ["10s", "2m", "1h30m", "500ms", "0", "30", "1d", "5min", ""],
    r"compaction-retention": ["1", "8", "30m", "72h", "1d", "1.5", "hourly", ""],
    r"=\d+$|=math": ["5", "100", "200", "5000", "70000", "0", "-1", "0x10", "1.5", "10s", "8GB", "1e6", ""],
    r"-file=": PEM_FILES,
    r"-dir=": ["/var/lib/etcd/other", "/var/lib/etcd/"],
    r"compaction-mode": ["periodic", "revision", "Periodic", "hourly"],
    r"cluster-state": ["new", "existing", "New", "exists"],
    r"^log-level": ["debug", "warn", "error", "warning", "INFO", "trace"],
    r"^logger": ["zap", "capnslog", "json"],
    r"^log-outputs": ["stderr", "stdout", "default", "default,stderr", "/var/lib/etcd/etcd.log"],
    r"^metrics": ["basic", "extensive", "all"],
    r"^auth-token": ["simple", "jwt", "Simple"],
    r"cipher": ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256", "TLS_RSA_WITH_AES_128"],
    r"^tls-m": ["TLS1.2", "TLS1.3", "1.2", "VersionTLS12"],
    r"^cors|^discovery(-proxy)?=": ["*", "http://localhost:8080", "localhost", ""],
    r"": ["example", "Example_1", ""],
}
# Of other releases, and of other programs.
FOREIGN_FLAGS = """ca-file=x peer-ca-file=x log-output=stderr enable-v2=true debug=true log-format=json v=2
    feature-gates=InitialCorruptCheck=true watch-progress-notify-interval=5s experimental-initial-corrupt-check=true
    experimental-watch-progress-notify-interval=5s experimental-compact-hash-check-enabled=true socket-reuse-port=true
    unsafe-no-fsync=true enable-grpc-gateway=false bind-address=127.0.0.1 endpoints=127.0.0.1:2379"""
TUNING = """quota-backend-bytes=8589934592 auto-compaction-retention=8 snapshot-count=5000 heartbeat-interval=150
    election-timeout=1500 max-request-bytes=10485760 metrics=extensive log-level=warn logger=zap enable-pprof=true
    listen-metrics-urls=http://0.0.0.0:2381 listen-client-urls=https://0.0.0.0:2379 max-wals=10 pre-vote=true
    listen-peer-urls=https://0.0.0.0:2380 initial-cluster-token=prod grpc-keepalive-timeout=30s max-txn-ops=1024"""
COMBINATIONS = [
    "heartbeat-interval=250 election-timeout=1250",
    "heartbeat-interval=250 election-timeout=1000",
    "heartbeat-interval=500",
    "election-timeout=60000",
    "discovery=http://127.0.0.1:9/token",
    "discovery-srv=localhost",
    "auto-compaction-mode=revision auto-compaction-retention=1000",
    "auto-compaction-mode=periodic auto-compaction-retention=30m",
    "auto-tls=true peer-auto-tls=true",
    "auto-tls=true cert-file= key-file=",
    "peer-auto-tls=true peer-cert-file= peer-key-file=",
    "peer-cert-allowed-cn=n1 peer-cert-allowed-hostname=n1",
    "listen-metrics-urls=http://127.0.0.1:2379",
    f"listen-metrics-urls=http://{ADDRESS}:2380",
    f"listen-peer-urls=https://{ADDRESS}:2379",
    "listen-client-urls=https://0.0.0.0:2379,https://127.0.0.1:2379",
    "listen-client-urls=http://127.0.0.1:2379 cert-file= key-file=",
    f"cert-file={CERTS}/peer.crt key-file={CERTS}/peer.key",
    f"name=n2 initial-cluster=n2=https://{ADDRESS}:2380",
]
# A pattern, and what replaces its first match.
URL_EDITS = [
    (r"https?://", ""),
    (r"://", ":/"),
    (r"https?", "htps"),
    (r"https?", "tcp"),
    (r"https", "http"),
    (r"https?", "https"),
    (r":\d+$", ""),
    (r":\d+$", ":12390"),
    (r":\d+$", ":72379"),
    (r":\d+$", ":238O"),
    (r"$", "/"),
    (r"$", ","),
    (r"$", ",https://127.0.0.1:12391"),
    (r"$", " https://127.0.0.1:12391"),
    (r"//[\d.]+", "//localhost"),
    (r"//[\d.]+", "//n1"),
    (r"//[\d.]+", "//127.0.0.2"),
    (r"//[\d.]+", "//127.0.0.256"),
    (r".+", r'"\g<0>"'),
]


class EtcdEditor:
    def __init__(self, seed: int) -> None:
        self.random = Random(f"etcd {seed}")
        listed = re.findall(r"^  --([\w-]+) '?([^'\n]*)", output_of("etcd", "--help"), re.MULTILINE)
        self.defaults: dict[str, str] = dict(listed)

    @staticmethod
    def case(words: list[str], without: str = "", environment: dict[str, str] | None = None) -> Case:
        """A word takes the place of the stock flag of its name."""
        gone = {without, *(word.lstrip("-").partition("=")[0] for word in words)}
        flags = [f"--{name}={value}" for name, value in ETCD_FLAGS.items() if name not in gone]
        told = [f"{name}={value}" for name, value in (environment or {}).items()] + words
        if without:
            told.append(f"(without --{without})")
        return Case(" ".join(told), flags + words, environment or {})

    def healthy(self) -> list[Case]:
        return [Case("", self.case([]).flags, has_data=has_data) for has_data in (False, True)]

    def given(self, text: str) -> Case:
        return self.case([f"--{word}" for word in text.split()])

    def setting(self) -> tuple[str, str]:
        name = self.random.choice([name for name in self.defaults if not name.endswith("-urls")])
        subject = f"{name}={self.defaults[name]}"
        return name, self.random.choice(next(pool for key, pool in ETCD_VALUES.items() if re.search(key, subject)))

    def value_edit(self) -> Case:
        return self.case(["--{}={}".format(*self.setting())])

    def name_edit(self) -> Case:
        name, value = self.random.choice([self.setting(), self.random.choice(list(ETCD_FLAGS.items()))])
        typo = f"{misspelt(self.random, name)}={value}"
        return self.given(self.random.choice([typo, self.random.choice(FOREIGN_FLAGS.split())]))

    def url_edit(self) -> Case:
        name = self.random.choice([name for name, value in ETCD_FLAGS.items() if "://" in value])
        pattern, replacement = self.random.choice(URL_EDITS)
        return self.case([f"--{name}={re.sub(pattern, replacement, ETCD_FLAGS[name], count=1)}"])

    def file_edit(self) -> Case:
        name = self.random.choice([name for name in ETCD_FLAGS if name.endswith("-file")])
        return self.given(f"{name}={self.random.choice(PEM_FILES)}")

    def removal(self) -> Case:
        return self.case([], without=self.random.choice(list(ETCD_FLAGS)))

    def spelling_edit(self) -> Case:
        name, value = self.random.choice(list(ETCD_FLAGS.items()))
        flag = f"--{name}={value}"
        forms = [[f"--{name}", value], [f"--{name} {value}"], [f"--{name}"], [flag, flag]]
        forms += [[flag[1:]], [flag[2:]], [f"-{flag}"], [f"{flag} "], [f"--{name} = {value}"]]
        words = self.random.choice(forms)
        return Case(f"{words}", self.case(words, without=name).flags)

    def variable_edit(self) -> Case:
        name, value = self.random.choice([self.setting(), self.random.choice(list(ETCD_FLAGS.items()))])
        variable = "ETCD_" + self.random.choice([name, name, misspelt(self.random, name)]).upper().replace("-", "_")
        return self.case([], self.random.choice(["", name if name in ETCD_FLAGS else ""]), {variable: value})

    def combination(self) -> Case:
        return self.given(self.random.choice(COMBINATIONS))

    def tuning(self) -> Case:
        return self.given(" ".join(self.random.sample(TUNING.split(), 2)))

    def edit(self) -> Case:
        shares: dict[Callable[[], Case], int] = {
            self.value_edit: 6,
            self.url_edit: 4,
            self.name_edit: 2,
            self.file_edit: 2,
            self.removal: 1,
            self.spelling_edit: 2,
            self.variable_edit: 2,
            self.combination: 3,
            self.tuning: 2,
        }
        case = self.random.choices(list(shares), list(shares.values()))[0]()
        if self.random.randrange(6):
            return case
        return Case(f"{case.text} (first start)", case.flags, case.environment, has_data=False)


# For each table's header, its keys and their values as written. The top level is "".
Tables = dict[str, dict[str, str]]

CRI = 'plugins."io.containerd.grpc.v1.cri"'
RUNTIMES = f"{CRI}.containerd.runtimes"
RUNC = '"io.containerd.runc.v2"'
SHORT_CONFIG: Tables = {
    "": {"version": "2"},
    CRI: {"sandbox_image": '"registry.k8s.io/pause:3.10"'},
    f"{CRI}.containerd": {"snapshotter": '"overlayfs"', "default_runtime_name": '"runc"'},
    f"{RUNTIMES}.runc": {"runtime_type": RUNC},
    f"{RUNTIMES}.runc.options": {"SystemdCgroup": "false"},
}
CONFIG_PATH: Tables = {f"{CRI}.registry": {"config_path": '"/etc/containerd/certs.d"'}}
MIRROR: Tables = {f'{CRI}.registry.mirrors."docker.io"': {"endpoint": '["http://127.0.0.1:5000"]'}}
REGISTRY_SETTINGS: list[Tables] = [
    CONFIG_PATH,
    MIRROR,
    {f'{CRI}.registry.configs."localhost:5000".tls': {"insecure_skip_verify": "true"}},
    {f'{CRI}.registry.configs."localhost:5000".auth': {"username": '"me"', "password": '"pa$$word"'}},
]
HOSTS_FILES = [
    'server = "http://127.0.0.1:5000"\n[host."http://127.0.0.1:5001"]\ncapabilities = ["pull", "resolve"]\n',
    '[host."http://127.0.0.1:5001"]\ncapabilities = ["fetch"]\n',
    '[host."https://127.0.0.1:5001"]\nca = "gone.crt"\n',
    "[host.http://127.0.0.1:5001\n",
]
MISFITS = ['"true"', '"5"', "5", "1.5", "true", '["a"]', '"text"', "{ a = 1 }"]
# The first pattern that matches "KEY=DEFAULT" gives the values.
CONFIG_VALUES = {
    r"=(true|false)$": ["true", "false"],
    r"=\d+$": ["0", "1", "10", "1_000", "0x10", "-1"],
    r"=[\d.]+$": ["0.1", "0.5"],
    r'="(\d+[hms]+)+"$': ['"30s"', '"1h"', '"30"', '"1d"', '""'],
    r"=\[": ["[]", '["example"]'],
    r"^level": ['"debug"', '"warn"', '"INFO"', '"verbose"'],
    r"^format": ['"json"', '"text"', '"yaml"'],
    r"address=": ['"127.0.0.1:1338"', '"127.0.0.1"', '""'],
    r"(dir|path|root|state|temp|file)=": ['"/srv/folder"', '"/srv/new"', '""'],
    r"": ['"example"', '""'],
}
# These move the socket from the kubelet, or need a part of the machine that the container withholds.
UNTESTABLE = {("grpc", "address"), ("cgroup", "path"), ("", "oom_score")}
# A pattern, and what replaces its match in one line.
LINE_EDITS = [
    (r'"$', ""),
    (r'= "(.*)"$', r"= \1"),
    (r'= "(.*)"$', r"= '\1'"),
    (r'= "(.*)"$', '= """\\1"""'),
    (r'= "(.*)"$', "= \u201c\\1\u201d"),
    (r'= "(.*)"$', r"= ${VALUE}"),
    (r"= (true|false)$", "= True"),
    (r" = ", ": "),
    (r" = ", "="),
    (r" = .*", " ="),
    (r"= .*", r"\g<0>,"),
    (r".+", r"\g<0> # costs $5"),
    (r".+", r"\g<0> // note"),
    (r".+", "\\g<0>\r"),
    (r"^ *", "\t"),
    (r"^(?= *\w+ =)", "# "),
    (r"^(?= *\[)", "# "),
    (r"\]$", ""),
    (r"^ *\[(.*)\]$", r"[ \1 ]"),
    (r'"(io\.[\w.]+)"(?=[.\]])', r"\1"),
    (r"^ *\w+ = .*", r"\g<0>\n\g<0>"),
    (r"^ *\[.*", r"\g<0>\n\g<0>"),
]


def parsed(config: str) -> Tables:
    """Reads what `containerd config default` prints, which has one key or header a line."""
    tables: Tables = {"": {}}
    table = tables[""]
    for line in config.replace("'", '"').splitlines():
        if header := re.fullmatch(r" *\[(.*)\]", line):
            table = tables.setdefault(header[1], {})
        elif pair := re.fullmatch(r" *(\S+) = (.*)", line):
            table[pair[1]] = pair[2]
    return tables


def written(tables: Tables) -> str:
    lines = []
    for header, table in sorted(tables.items(), key=lambda item: bool(item[0])):
        lines += [f"[{header}]"] if header else []
        lines += [f"{'  ' if header else ''}{key} = {value}" for key, value in table.items()]
    return "\n".join(lines) + "\n"


def merged(*parts: Tables) -> Tables:
    whole: Tables = {}
    for part in parts:
        for header, table in part.items():
            whole.setdefault(header, {}).update(table)
    return whole


class ContainerdEditor:
    def __init__(self, seed: int) -> None:
        self.random = Random(f"containerd {seed}")
        self.default = parsed(output_of("containerd", "config", "default"))
        self.bases = {"default": self.default, "short": SHORT_CONFIG}
        self.base = "default"

    def healthy(self) -> list[Case]:
        return [self.given(written(tables)) for tables in self.bases.values()]

    @staticmethod
    def given(text: str) -> Case:
        return Case(repr(text), files={CONFIG: text})

    def case(self, change: Tables, others: dict[str, str] | None = None) -> Case:
        files = {f"/etc/containerd/{name}": text for name, text in (others or {}).items()}
        told = [f"{self.base} config with {written(change)!r}", *(f"{name}: {text!r}" for name, text in files.items())]
        return Case("; ".join(told), files={CONFIG: written(merged(self.bases[self.base], change)), **files})

    def rewritten(self, told: str, text: str) -> Case:
        return Case(f"{self.base} config, {told}", files={CONFIG: text})

    def setting(self) -> tuple[str, str, str]:
        keys = [(header, key, value) for header, table in self.default.items() for key, value in table.items()]
        return self.random.choice([it for it in keys if it[:2] not in UNTESTABLE])

    def value_edit(self) -> Case:
        header, key, value = self.setting()
        pool = next(pool for pattern, pool in CONFIG_VALUES.items() if re.search(pattern, f"{key}={value}"))
        return self.case({header: {key: self.random.choice(pool)}})

    def type_edit(self) -> Case:
        header, key, _ = self.setting()
        return self.case({header: {key: self.random.choice(MISFITS)}})

    def name_edit(self) -> Case:
        text = written(self.bases[self.base])
        name = self.random.choice(list(re.finditer(r"\w{3,}(?=.* = |.*\]$)", text, re.MULTILINE)))
        typo = misspelt(self.random, name[0])
        number = text.count("\n", 0, name.start())
        edited = text[: name.start()] + typo + text[name.end() :]
        return self.rewritten(f"{typo} for {name[0]} in {text.splitlines()[number]!r}", edited)

    def line_edit(self) -> Case:
        lines = written(self.bases[self.base]).splitlines()
        pattern, replacement = self.random.choice(LINE_EDITS)
        at = self.random.choice([at for at, line in enumerate(lines) if re.search(pattern, line)])
        old, lines[at] = lines[at], re.sub(pattern, replacement, lines[at], count=1)
        return self.rewritten(f"{lines[at]!r} for {old!r} in line {at + 1}", "\n".join(lines) + "\n")

    def appended(self) -> Case:
        """As a guide's `cat >>` does it, whether or not the table is there."""
        header, key, value = self.setting()
        more = written(self.random.choice([{header: {key: value}}, *REGISTRY_SETTINGS]))
        return self.rewritten(f"then {more!r}", written(self.bases[self.base]) + more)

    def version_edit(self) -> Case:
        if version := self.random.choice(["1", "2", "3", "4", '"2"', "2.0", "", ""]):
            return self.case({"": {"version": version}})
        tables = copy.deepcopy(self.bases[self.base])
        del tables[""]["version"]
        return self.rewritten("without version", written(tables))

    def runtime_setting(self) -> Tables:
        name = self.random.choice(["runc", "crun", "nvidia", "Runc", ""])
        defined = self.random.choice(["runc", "nvidia", name or "crun"])
        return {
            f"{CRI}.containerd": {"default_runtime_name": f'"{name}"'},
            f"{RUNTIMES}.{defined}": {"runtime_type": RUNC},
        }

    def snapshotter_setting(self) -> Tables:
        name = self.random.choice(["overlayfs", "native", "overlay", "overlay2", "stargz", "devmapper", ""])
        proxy = {"proxy_plugins.stargz": {"type": '"snapshot"', "address": '"/run/containerd/stargz.sock"'}}
        return merged({f"{CRI}.containerd": {"snapshotter": f'"{name}"'}}, self.random.choice([{}, proxy]))

    def plugin_setting(self) -> Tables:
        names = [
            "cri",
            "io.containerd.grpc.v1.cri",
            "io.containerd.snapshotter.v1.zfs",
            "io.containerd.internal.v1.opt",
        ]
        return self.random.choice(
            [
                {"": {"disabled_plugins": f'["{self.random.choice(names)}"]'}},
                {"": {"disabled_plugins": f'["{self.random.choice(names)}"]'}},
                {"": {"required_plugins": f'["{self.random.choice(names[:2])}"]'}},
                {"plugins.cri": {"sandbox_image": '"pause"'}},
                {CRI: {"systemd_cgroup": "true"}},
                {"": {"root": '"/run/containerd"'}},
            ]
        )

    def named_setting(self) -> Tables:
        return self.random.choice([self.runtime_setting, self.snapshotter_setting, self.plugin_setting])()

    def named_edit(self) -> Case:
        return self.case(self.named_setting())

    def with_drop_in(self, change: Tables, text: str) -> Case:
        imports = self.random.choice(["/etc/containerd/conf.d/*.toml", "conf.d/a.toml"])
        return self.case(merged({"": {"imports": f'["{imports}"]'}}, change), {"conf.d/a.toml": text})

    def registry_edit(self) -> Case:
        first, second = self.random.sample([CONFIG_PATH, self.random.choice(REGISTRY_SETTINGS[1:])], 2)
        return self.random.choice(
            [
                self.case(merged(first, second)),
                self.with_drop_in(first, "version = 2\n" + written(second)),
                self.case(CONFIG_PATH, {"certs.d/docker.io/hosts.toml": self.random.choice(HOSTS_FILES)}),
            ]
        )

    def import_edit(self) -> Case:
        if not self.random.randrange(3):
            path = self.random.choice(["gone.toml", "/etc/containerd/gone/*.toml", "/srv/folder", "/srv/empty", CONFIG])
            return self.case({"": {"imports": f'["{path}"]'}})
        version = self.random.choice(["version = 2\n"] * 4 + ["", "version = 3\n", "version 2\n"])
        return self.with_drop_in({}, version + written(self.named_setting()))

    def edit(self) -> Case:
        shares: dict[Callable[[], Case], int] = {
            self.value_edit: 4,
            self.type_edit: 2,
            self.name_edit: 2,
            self.line_edit: 5,
            self.appended: 1,
            self.version_edit: 1,
            self.named_edit: 4,
            self.registry_edit: 2,
            self.import_edit: 3,
        }
        self.base = self.random.choice(list(self.bases))
        return self.random.choices(list(shares), list(shares.values()))[0]()
