//! A TOML file as the same tree, so that its fields are compared, placed and hidden like those of any config file.

use std::path::Path;
use std::rc::Rc;

use ::toml::Spanned;
use ::toml::de::{DeValue, Error};
use anyhow::Result;
use serde_json::Value as Json;

use super::{Document, Malformed, MapEntry, MapStyle, Scalar, Shape, Yaml};
use crate::syntax::Place;

impl Document {
    /// It can be read, but not edited.
    pub fn parse_toml(path: &Path, bytes: Rc<[u8]>) -> Result<Self> {
        let text = String::from_utf8_lossy(&bytes);
        let table =
            ::toml::de::DeTable::parse(&text).map_err(|error| toml_mistake(path, &text, &error))?;
        let root = tree(&Spanned::new(
            table.span(),
            DeValue::Table(table.into_inner()),
        ));
        Ok(Self {
            path: path.into(),
            bytes: text.as_bytes().into(),
            root: Rc::new(root),
        })
    }
}

fn tree(value: &Spanned<DeValue>) -> Yaml {
    let span = value.span();
    let scalar = |text: &str, value| {
        Shape::Scalar(Scalar {
            text: text.into(),
            value,
            span: span.clone(),
        })
    };
    let shape = match value.get_ref() {
        DeValue::String(text) => scalar(text, Json::from(&**text)),
        DeValue::Boolean(on) => scalar(&on.to_string(), Json::from(*on)),
        DeValue::Integer(number) => scalar(
            number.as_str(),
            i64::from_str_radix(number.as_str(), number.radix())
                .ok()
                .into(),
        ),
        DeValue::Float(number) => {
            scalar(number.as_str(), number.as_str().parse::<f64>().ok().into())
        }
        DeValue::Datetime(time) => scalar(&time.to_string(), time.to_string().into()),
        DeValue::Array(items) => Shape::List(items.iter().map(tree).collect()),
        DeValue::Table(table) => {
            let entries = table.iter().map(|(key, value)| MapEntry {
                key: key.get_ref().to_string(),
                key_span: key.span(),
                value: tree(value),
                style: MapStyle::Block,
                previous_end: None,
            });
            Shape::Map(entries.collect())
        }
    };
    Yaml { span, shape }
}

/// It does not quote the line, which may hold a secret, and names the causes that an editor does not show.
pub fn toml_mistake(path: &Path, text: &str, error: &Error) -> Malformed {
    let place = match error.span() {
        Some(span) => Place::at(path, text.as_bytes(), span.start),
        None => Place::file(path),
    };
    let line = place
        .line
        .and_then(|line| text.lines().nth(line - 1))
        .unwrap_or_default();
    let remedy = if line.contains('\0') {
        "the file holds NUL bytes, as UTF-16 does, so save it as UTF-8"
    } else if line.contains('\u{a0}') {
        "correct the line, which holds a no-break space, as text from a web page may"
    } else {
        "correct the line (the file is TOML, in UTF-8)"
    };
    Malformed {
        place,
        problem: error.message().trim_end().into(),
        remedy,
    }
}
