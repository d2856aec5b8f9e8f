//! The name that a wrong one was most likely meant to be.

/// The closest of `known`, if it is a few keystrokes away or only adds words. Case and dashes do not count.
pub fn nearest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let letters = letters_of(wrong);
    let allowed = (letters.len() / 4).clamp(1, 3);
    let mut misspelt = Vec::new();
    let mut shortened = Vec::new();
    for name in known {
        let its_letters = letters_of(name);
        if its_letters.len().abs_diff(letters.len()) <= allowed {
            let distance = strsim::osa_distance(&letters, &its_letters);
            if distance <= allowed {
                misspelt.push((distance, name));
            }
        }
        if only_adds_words(name, wrong) {
            shortened.push((name.len(), name));
        }
    }
    let best = misspelt.into_iter().min().or(shortened.into_iter().min());
    best.map(|(_, name)| name)
}

fn letters_of(name: &str) -> String {
    name.replace(['-', '_'], "").to_ascii_lowercase()
}

fn only_adds_words(name: &str, wrong: &str) -> bool {
    let mut words = name.split('-');
    wrong.contains('-') && wrong.split('-').all(|word| words.any(|own| own == word))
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
}
