//! The checks that need a live node. Only `hook check` runs them, in `diagnosis`, so they never fail a repair or
//! withhold a restart.

pub const DAEMONS: &str = "daemons";
pub const RUNTIME: &str = "runtime-socket";
pub const DATASTORE: &str = "datastore";
pub const SWAP: &str = "swap";
pub const PORTS: &str = "held-ports";
pub const RESERVATIONS: &str = "reservations";
pub const ADDRESS: &str = "changed-address";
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
            stopped on purpose, or waits for the node to be set up is a note. It also finds a kubelet that runs \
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
        id: UNREAD,
        summary: "Find a process whose settings differ from its files",
        explanation: "The daemon has not read an edit, so its next start or the next boot brings settings that \
            nobody has seen work. Flags are compared with the process's command line. Config files, and \
            kubelite's args files, are compared with the record of the last good start.",
    },
];
