//! A field's value as its flag spells it, and the other way round.

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;

use crate::kube::{Field, FieldType, FlagKind, go, parse_bool};
use crate::syntax::args::{Value, items};

/// Nothing, if the daemon takes its default in place of this value.
pub fn as_flag(field: Field, value: &Json) -> Option<String> {
    let text = match (field.holds, value) {
        (FieldType::Gates, Json::Object(gates)) if gates.is_empty() => return None,
        (_, Json::Object(map)) => {
            let spelled: Vec<String> = map
                .iter()
                .map(|(key, value)| map_item(field, key, value))
                .collect();
            spelled.join(",")
        }
        (_, Json::Array(list)) => {
            let spelled: Vec<String> = list.iter().map(|item| list_item(field, item)).collect();
            spelled.join(if field.holds == FieldType::Reservations {
                ";"
            } else {
                ","
            })
        }
        (FieldType::Duration, Json::Number(nanoseconds)) => format!("{nanoseconds}ns"),
        // An empty resolvConf means that pods inherit none.
        (_, Json::String(text)) if text.is_empty() && field.flag != "resolv-conf" => return None,
        _ => scalar(value),
    };
    if field.zero_is_default && go::duration(&text) == Some(0) {
        return None;
    }
    Some(text)
}

fn scalar(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Null => String::new(),
        _ => value.to_string(),
    }
}

fn map_item(field: Field, key: &str, value: &Json) -> String {
    match (field.holds, value) {
        (FieldType::Gates, Json::Null) => format!("{key}=false"),
        (FieldType::Thresholds, _) => format!("{key}<{}", scalar(value)),
        (FieldType::Headers, Json::Array(values)) => {
            let headers: Vec<String> = values
                .iter()
                .map(|value| format!("{key}:{}", scalar(value)))
                .collect();
            headers.join(",")
        }
        _ => format!("{key}={}", scalar(value)),
    }
}

fn list_item(field: Field, item: &Json) -> String {
    let part = |name: &str| scalar(&item[name]);
    match field.holds {
        FieldType::Taints if part("value").is_empty() => {
            format!("{}:{}", part("key"), part("effect"))
        }
        FieldType::Taints => format!("{}={}:{}", part("key"), part("value"), part("effect")),
        FieldType::Modules => format!("{}={}", part("filePattern"), part("verbosity")),
        FieldType::Reservations => {
            let node = item["numaNode"].as_u64().unwrap_or(0);
            format!(
                "{node}:{}",
                as_flag(field, &item["limits"]).unwrap_or_default()
            )
        }
        _ => scalar(item),
    }
}

/// An error never quotes the text, which may be a secret.
pub fn as_field(field: Field, text: &str) -> Result<Json> {
    let must_be = |what: &str| format!("{} must be {what}", field.path);
    Ok(match field.holds {
        FieldType::Switch => parse_bool(text)
            .with_context(|| must_be("true or false"))?
            .into(),
        FieldType::Number => Json::Number(text.parse().ok().with_context(|| must_be("a number"))?),
        FieldType::Duration => {
            go::duration(text).with_context(|| must_be("a duration, like 30s"))?;
            text.into()
        }
        FieldType::Text | FieldType::Path => text.into(),
        FieldType::List => items(text).collect(),
        _ => bail!("{} is not replaced as a whole; edit it by hand", field.path),
    })
}

/// One spelling for values that mean the same.
pub fn normalised(field: Field, text: &str) -> String {
    let kind = match field.holds {
        FieldType::Duration => {
            return go::duration(text).map_or(text.into(), |count| format!("{count}ns"));
        }
        FieldType::Switch => FlagKind::Switch,
        FieldType::List => FlagKind::List,
        FieldType::Map | FieldType::Gates | FieldType::Thresholds => FlagKind::Map,
        _ => FlagKind::Value,
    };
    let value = Value::Known(text.into()).normalised(Some(kind));
    value.known().unwrap_or(text).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kube::Component;

    fn field(flag: &str) -> Field {
        Field::of(Component::Kubelet, flag).unwrap()
    }

    #[test]
    fn each_type_is_spelled_as_its_flag() {
        for (flag, value, spelled) in [
            ("cluster-dns", json!(["a", "b"]), "a,b"),
            (
                "eviction-hard",
                json!({"nodefs.available": "10%"}),
                "nodefs.available<10%",
            ),
            (
                "kube-reserved",
                json!({"cpu": "1", "pid": "9"}),
                "cpu=1,pid=9",
            ),
            ("manifest-url-header", json!({"a": ["1", "2"]}), "a:1,a:2"),
            (
                "register-with-taints",
                json!([{"key": "k", "effect": "NoSchedule"}]),
                "k:NoSchedule",
            ),
            (
                "reserved-memory",
                json!([{"numaNode": 1, "limits": {"memory": "1Gi"}}]),
                "1:memory=1Gi",
            ),
            (
                "vmodule",
                json!([{"filePattern": "f*", "verbosity": 4}]),
                "f*=4",
            ),
            ("healthz-port", json!(0), "0"),
            ("resolv-conf", json!(""), ""),
        ] {
            assert_eq!(as_flag(field(flag), &value).as_deref(), Some(spelled));
        }
    }

    #[test]
    fn the_zeros_that_kubeadm_writes_are_no_values() {
        for (flag, value) in [
            ("sync-frequency", json!("0s")),
            ("log-flush-frequency", json!(0)),
            ("container-runtime-endpoint", json!("")),
        ] {
            assert_eq!(as_flag(field(flag), &value), None, "{flag}");
        }
    }

    #[test]
    fn durations_are_compared_by_length() {
        let normal = |text| normalised(field("sync-frequency"), text);
        assert_eq!(normal("1m30s"), normal("1.5m"));
        assert_ne!(normal("1m"), normal("1ms"));
    }
}
