//! `cargo bench` measures the static binaries on a sample node, and needs no root.
//! `cargo bench -- cluster` measures recovery on real Kubernetes, and needs root and
//! `tests/live/setup`. So does `cargo bench -- check`, which measures a live `hook check`.

mod check;
mod cluster;
mod growth;
#[path = "../lab/mod.rs"]
mod lab;
mod node;
mod summary;
#[path = "../support/mod.rs"]
mod support;

fn main() {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let met = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {
            node::enter()
                & node::enter_k8s()
                & node::enter_kubeadm()
                & growth::measure()
                & summary::measure()
        }
        [node::INSIDE, root] => node::measure(root),
        [node::INSIDE_KUBEADM, root] => node::measure_idle(root, "kubeadm"),
        [node::INSIDE_K8S, root] => node::measure_idle(root, "k8s snap"),
        ["summary"] => summary::measure(),
        ["check"] => check::measure(),
        ["cluster"] => cluster::measure(),
        _ => panic!("usage: cargo bench [-- summary | check | cluster]"),
    };
    if !met {
        std::process::exit(1);
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Prints a figure, and tells whether it is within its goal.
fn figure(name: &str, value: f64, unit: &str, at_most: Option<f64>) -> bool {
    let met = at_most.is_none_or(|goal| value <= goal);
    let outcome = match at_most {
        Some(goal) if met => format!("goal {goal}: met"),
        Some(goal) => format!("goal {goal}: MISSED"),
        None => String::new(),
    };
    println!("{name:68} {value:9.2} {unit:6} {outcome}");
    met
}
