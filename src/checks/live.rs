//! The checks that need a live node. Only `hook check` runs them, in `diagnosis`, so they never fail a repair or
//! withhold a restart.

pub const DAEMONS: &str = "daemons";
pub const RUNTIME: &str = "runtime-socket";
pub const DATASTORE: &str = "datastore";
pub const SWAP: &str = "swap";
pub const PORTS: &str = "held-ports";
pub const RESERVATIONS: &str = "reservations";
pub const ADDRESS: &str = "changed-address";
pub const NODE: &str = "node-status";
pub const PODS: &str = "pod-starts";
pub const TRAFFIC: &str = "traffic";
pub const SKEW: &str = "version-skew";
pub const INOTIFY: &str = "inotify";
pub const UPGRADE: &str = "kubeadm-upgrade";
pub const UNREAD: &str = "unread-settings";

pub struct LiveCheck {
    pub id: &'static str,
    pub summary: &'static str,
    /// For `hook fixes ID`.
    pub explanation: &'static str,
}

pub const LIVE_CHECKS: &[LiveCheck] = &[
    LiveCheck {
        id: DAEMONS,
        summary: "Say why a daemon is down, crash-looping or not answering",
        explanation: "It gives the fatal line of the daemon's last start, the setting that this line is about, what \
            has changed since its last good start, and the command to run next. A daemon that is starting, was \
            stopped on purpose, or waits for the node to be set up is a note. It also finds a daemon that runs \
            and cannot use its API server.",
    },
    LiveCheck {
        id: RUNTIME,
        summary: "Find a container runtime that does not answer",
        explanation: "Without an answer at --container-runtime-endpoint the kubelet exits, or starts no pod. The \
            daemons that fail because of it are listed as effects.",
    },
    LiveCheck {
        id: DATASTORE,
        summary: "Find an etcd or dqlite that does not answer, or is out of space",
        explanation: "When the API server does not serve, this asks each of its --etcd-servers. If none answers, \
            the daemons that fail because of it are listed as effects. It also finds etcd's alarms, a lost quorum, and a \
            database near its quota.",
    },
    LiveCheck {
        id: SWAP,
        summary: "Find swap that the kubelet does not accept",
        explanation: "The kubelet exits on a machine with swap, unless failSwapOn is false.",
    },
    LiveCheck {
        id: PORTS,
        summary: "Find a daemon's port that another process holds",
        explanation: "A daemon cannot listen where another process does. The finding names that process.",
    },
    LiveCheck {
        id: RESERVATIONS,
        summary: "Find reservations beyond what the machine has",
        explanation: "The kubelet exits if --kube-reserved, --system-reserved and --eviction-hard together take \
            more memory, CPU or storage than there is.",
    },
    LiveCheck {
        id: ADDRESS,
        summary: "Find an address that the node has lost and its files still name",
        explanation: "After a node's address has changed, the daemons, etcd and dqlite cannot listen at the old \
            one. The finding lists each place that names it.",
    },
    LiveCheck {
        id: NODE,
        summary: "Find a Node that is NotReady, missing or under pressure",
        explanation: "It reads the Node's conditions with the kubelet's own credentials, and names a missing CNI config or \
            a full disk. To become Ready a node has five minutes after its join, and one after a start of its kubelet.",
    },
    LiveCheck {
        id: PODS,
        summary: "Find a node on which pods cannot start",
        explanation: "It reads the kubelet's sandbox errors of the last two minutes. Those that go on count if their cause \
            is the node's, or if no other container has started since. One tenant's bad pod does not.",
    },
    LiveCheck {
        id: TRAFFIC,
        summary: "Find a kernel that drops the pods' traffic",
        explanation: "Pods need forwarding in their address family, br_netfilter under a bridge, and room in the conntrack \
            table.",
    },
    LiveCheck {
        id: SKEW,
        summary: "Find a kubelet whose version does not fit its API server's",
        explanation: "A kubelet must not be newer than its API server, nor over three minor versions older; before 1.25, two.",
    },
    LiveCheck {
        id: INOTIFY,
        summary: "Find that root has no inotify instance or watch left",
        explanation: "The kubelet then exits at its start, and containerd does not load its CRI plugin.",
    },
    LiveCheck {
        id: UPGRADE,
        summary: "Find what a kubeadm upgrade would break or drop",
        explanation: "With --track, on a control plane, it judges the ConfigMaps kubeadm-config and kubelet-config, from which \
            the upgrade writes the manifests and the kubelet's config. It names each setting that is only in those files.",
    },
    LiveCheck {
        id: UNREAD,
        summary: "Find a process whose settings differ from its files",
        explanation: "The daemon has not read an edit, so its next start or the next boot brings settings that \
            nobody has seen work. Flags are compared with the process's command line. Config files, and \
            kubelite's args files, are compared with the record of the last good start.",
    },
];
