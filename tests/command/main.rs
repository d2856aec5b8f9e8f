//! The binaries, run under --root on file trees. These need no root and no other program.

mod args;
mod before_an_edit;
mod config_checks;
mod config_files;
mod crashes;
mod damage;
mod docs;
mod endpoint;
mod going_back;
mod history;
mod history_by_number;
mod input;
mod interface;
mod join;
mod last_good;
mod messages;
mod metrics;
mod named_files;
mod node_name;
mod other_readers;
mod other_writers;
mod output;
mod patches;
mod pod_manifests;
mod scale;
mod static_pods;
mod summary;
#[path = "../support/mod.rs"]
mod support;
mod tracks;
mod undo;
mod units;
mod unknown_names;
mod upgrade;
mod wiring;
mod writes;
