//! What is running, on which settings, and whether it works: one `Snapshot` of the live node. The check, the health
//! gate, the records and the restore all go by it.

pub mod fatal_line;
mod host_facts;
mod kubelet_log;
mod observer;
mod other_services;
mod outage;
mod own_units;
mod pod;
mod reading;
mod running_settings;
mod service;
mod snapshot;
mod state;
mod system;
mod workloads;

pub use self::fatal_line::FatalLine;
pub use self::host_facts::{Capacity, HeldPort};
pub use self::kubelet_log::FailingSandbox;
pub use self::observer::Observer;
pub use self::other_services::OtherService;
pub use self::outage::Outage;
pub use self::own_units::load_stock_port_units;
pub use self::reading::Reading;
pub use self::service::{ServiceSnapshot, last_words_of};
pub use self::snapshot::{DaemonSnapshot, Snapshot};
pub use self::state::{DaemonState, Presence, START_TIME};
pub use self::system::{LiveSystem, Pause, System, catch_interrupts};
pub use self::workloads::{BRIDGE_FILTER, CONNTRACK_LIMIT, DiskSpace, Share, WorkloadFacts};
