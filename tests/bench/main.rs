//! `cargo bench` measures the static binaries on a sample node, and needs no root.
//! `cargo bench -- cluster` measures recovery on real Kubernetes, and needs root and `tests/live/setup`.

mod cluster;
#[path = "../lab/mod.rs"]
mod lab;
mod node;
#[path = "../support/mod.rs"]
mod support;

fn main() {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let met = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => node::enter(),
        [node::INSIDE, root] => node::measure(root),
        ["cluster"] => cluster::measure(),
        _ => panic!("usage: cargo bench [-- cluster]"),
    };
    std::process::exit(i32::from(!met));
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Prints a figure, and tells whether it is within its goal.
fn figure(name: &str, value: f64, unit: &str, at_most: Option<f64>) -> bool {
    let met = at_most.is_none_or(|goal| value <= goal);
    let goal = at_most.map(|goal| format!("goal {goal}: {}", if met { "met" } else { "MISSED" }));
    println!(
        "{name:68} {value:9.2} {unit:6} {}",
        goal.unwrap_or_default()
    );
    met
}
