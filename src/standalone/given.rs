//! The flags that an installer gives a daemon by itself.

use super::documents::{Part, UNKNOWN};
use super::draft::Argument;
use crate::checks::has_track;
use crate::kube::{Component, Minor, table};
use crate::syntax::yaml::Yaml;

const GIVEN: &str = include_str!("given-flags.tsv");

/// `settings` are the installer's own, from which it takes some of the values. Of several, the last wins.
pub fn flags(
    installer: &str,
    component: Component,
    track: Minor,
    settings: &[&Part],
) -> Vec<Argument> {
    let mut flags = Vec::new();
    for [owner, daemon, tracks, name, default, field] in table(GIVEN) {
        if owner != installer || daemon != component.name() || !has_track(tracks, track) {
            continue;
        }
        let keys: Vec<&str> = field.trim_start_matches("if:").split('.').collect();
        let given = settings.iter().rev().find_map(|part| {
            let value = part.root.at(&keys);
            let texts: Vec<&str> = [value]
                .into_iter()
                .chain(value.items())
                .filter_map(Yaml::text)
                .collect();
            (!texts.is_empty()).then(|| (texts.join(","), part.place_of(value)))
        });
        let default = if default == "?" { UNKNOWN } else { default };
        flags.push(match given {
            Some((text, place)) if !field.starts_with("if:") => {
                Argument::flag(name, &text, Some(place))
            }
            None if default == "-" || field.starts_with("if:") => continue,
            _ => Argument::flag(name, default, None),
        });
    }
    flags
}

/// Whether it gives this flag on any version.
pub fn ever_gives(installer: &str, component: Component, flag: &str) -> bool {
    table(GIVEN).any(|[owner, daemon, _, name, _, _]| {
        owner == installer && daemon == component.name() && name == flag
    })
}

/// A user's flag takes the place of the installer's.
pub fn overlaid(mut given: Vec<Argument>, extra: Vec<Argument>) -> Vec<Argument> {
    given.retain(|own| extra.iter().all(|it| it.name() != own.name()));
    given.extend(extra);
    given
}
