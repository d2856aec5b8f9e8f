//! Whether a value decodes into a type of the schema. The daemons turn YAML into JSON first, and convert nothing.

use serde_json::Value as Json;

use crate::kube::go;
use crate::syntax::yaml::{Shape, Yaml};

/// What to write instead, if the value does not fit. Only the outermost list or map is looked at.
pub fn misfit(holds: &str, value: &Yaml) -> Option<&'static str> {
    if value.is_null() && holds != "duration" {
        return None;
    }
    let scalar = value.scalar().map_or(&Json::Null, |scalar| &scalar.value);
    let is_whole = |least: f64, most: f64| {
        let number = scalar.as_f64();
        number.is_some_and(|number| number.fract() == 0.0 && (least..=most).contains(&number))
    };
    let is_int64 = is_whole(i64::MIN as f64, i64::MAX as f64);
    let is_duration = scalar.as_str().and_then(go::duration).is_some();
    let (fits, wanted) = match holds {
        "any" => return None,
        "text" => (scalar.is_string(), "text, in quotes"),
        "bool" => (scalar.is_boolean(), "true or false, without quotes"),
        "float" => (scalar.is_number(), "a number, without quotes"),
        "int32" => (
            is_whole(i32::MIN.into(), i32::MAX.into()),
            "a whole number up to 2147483647, without quotes",
        ),
        "uint32" => (
            is_whole(0.0, u32::MAX.into()),
            "a whole number from 0, without quotes",
        ),
        "int64" => (is_int64, "a whole number, without quotes"),
        "duration" | "duration-or-null" | "duration-or-int" => (
            is_duration || (is_int64 && holds == "duration-or-int"),
            "a duration with a unit up to hours, like 30s or 24h",
        ),
        "quantity" => {
            let quantity = scalar.as_str().map(str::trim).and_then(go::quantity);
            (
                scalar.is_number() || quantity.is_some(),
                "a quantity, like 100Mi",
            )
        }
        _ if holds.starts_with("[]") => {
            (matches!(value.shape, Shape::List(_)), "a list, like [a, b]")
        }
        _ => (
            matches!(value.shape, Shape::Map(_)),
            "a map, like {name: value}",
        ),
    };
    if fits { None } else { Some(wanted) }
}

/// Text is never quoted, as it may be a secret.
pub fn described(value: &Yaml) -> String {
    match &value.shape {
        Shape::List(_) => "a list".into(),
        Shape::Map(_) => "a map".into(),
        Shape::Scalar(scalar) => match scalar.value {
            Json::Null => "an empty value".into(),
            Json::Bool(value) => format!("the boolean {value}"),
            Json::Number(_) => "this number".into(),
            _ => "this text".into(),
        },
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::syntax::yaml::Document;

    fn fits(holds: &str, written: &str) -> bool {
        let text = format!("a: {written}\n");
        let document = Document::parse(Path::new("c"), text.as_bytes().into()).unwrap();
        misfit(holds, &document.entry(&["a"]).unwrap().value).is_none()
    }

    #[test]
    fn values_fit_as_go_decodes_them() {
        for (holds, good, bad) in [
            ("int32", "200|200.0|1e2|0x10|", "'200'|1.5|2147483648|[1]"),
            ("uint32", "0|4294967295", "-1"),
            ("bool", "no|True|~", "'false'|0|t"),
            ("text", "a|'1'|1.2.3.4|2020-01-01", "1|0.5|off|{}"),
            ("duration", "1h30m|'0'|-1s", "0|30|7d||''"),
            ("duration-or-null", "1s|", "1"),
            ("duration-or-int", "5s|0|", "5 s"),
            ("quantity", "1Gi|5|'0'", "1GB|true"),
            ("[]text", "[]|[a]|", "a|{}"),
            ("{}text", "{}|", "a=b|[]"),
        ] {
            for written in good.split('|') {
                assert!(fits(holds, written), "{holds} {written}");
            }
            for written in bad.split('|') {
                assert!(!fits(holds, written), "{holds} {written}");
            }
        }
    }
}
