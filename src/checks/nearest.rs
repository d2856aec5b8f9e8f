//! The name that a wrong one was most likely meant to be.

use crate::kube::letters_of;

/// The closest of `known`, if it is a keystroke or two away, or else the only one that adds a word. Case and dashes do
/// not count.
pub fn nearest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let letters = letters_of(wrong);
    // Three keystrokes make another word, and one makes any short name of another.
    let allowed = match letters.len() {
        0..=2 => 0,
        3..=9 => 1,
        _ => 2,
    };
    let mut misspelt = Vec::new();
    let mut longer = Vec::new();
    for name in known {
        let its_letters = letters_of(name);
        if its_letters.len().abs_diff(letters.len()) <= allowed {
            let distance = strsim::osa_distance(&letters, &its_letters);
            if distance <= allowed {
                misspelt.push((distance, name));
            }
        }
        if adds_one_word(name, wrong) && !longer.contains(&name) {
            longer.push(name);
        }
    }
    if let Some((_, name)) = misspelt.into_iter().min() {
        return Some(name);
    }
    match longer[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn adds_one_word(name: &str, wrong: &str) -> bool {
    let dashes = wrong.matches('-').count();
    if dashes == 0 || name.matches('-').count() != dashes + 1 {
        return false;
    }
    let mut words = name.split('-');
    wrong.split('-').all(|word| words.any(|own| own == word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggestion_is_close_or_absent() {
        let known = ["max-pods", "metrics-bind-address", "NodeSwap", "v"];
        for (wrong, meant) in [
            ("max-pod", Some("max-pods")),
            ("maxPods", Some("max-pods")),
            ("mxa-pods", Some("max-pods")),
            ("metrics-address", Some("metrics-bind-address")),
            ("nodeswap", Some("NodeSwap")),
            ("address-metrics", None),
            ("colour", None),
        ] {
            assert_eq!(nearest(wrong, known.into_iter()), meant, "{wrong}");
        }
    }

    #[test]
    fn a_name_that_means_something_else_is_not_suggested() {
        let known = [
            "v",
            "enable-controller-attach-detach",
            "image-gc-low-threshold",
            "kube-reserved-cgroup",
            "etcd-cert-file",
            "etcd-key-file",
        ];
        for wrong in [
            "x",
            "vv",
            "enable-controller",
            "image-gc-max-threshold",
            "cpu-reserved-cgroup",
            "etcd-file",
        ] {
            assert_eq!(nearest(wrong, known.into_iter()), None, "{wrong}");
        }
    }
}
