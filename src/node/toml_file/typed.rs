//! Hands toml's parsed tree to serde. `toml::from_str` does the same, with 5 KB of code for each type of field.

use std::cell::Cell;

use serde::de::value::{Error, SeqDeserializer, StrDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess,
    Visitor,
};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

#[derive(Debug, PartialEq)]
pub struct Mistake {
    pub message: String,
    pub offset: Option<usize>,
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        Self {
            message: error.message().into(),
            offset: error.span().map(|span| span.start),
        }
    }
}

pub fn from_text<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    let root = DeValue::Table(DeTable::parse(text)?.into_inner());
    let position = Cell::new(0);
    let reader = ValueReader {
        value: &Spanned::new(0..0, root),
        position: &position,
    };
    T::deserialize(reader).map_err(|error| Mistake {
        message: error.to_string(),
        offset: Some(position.get()),
    })
}

#[derive(Clone, Copy)]
struct ValueReader<'a> {
    value: &'a Spanned<DeValue<'a>>,
    /// The start of the key or value that an error would be about now.
    position: &'a Cell<usize>,
}

impl<'a> ValueReader<'a> {
    fn of(self, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { value, ..self }
    }

    fn mark(self) {
        self.position.set(self.value.span().start);
    }
}

impl<'de> Deserializer<'de> for ValueReader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.mark();
        let read = match self.value.get_ref() {
            DeValue::String(text) => visitor.visit_str(text),
            DeValue::Boolean(truth) => visitor.visit_bool(*truth),
            DeValue::Integer(number) => {
                match i64::from_str_radix(number.as_str(), number.radix()) {
                    Ok(number) => visitor.visit_i64(number),
                    Err(_) => visitor.visit_f64(float(number.as_str())?),
                }
            }
            DeValue::Float(number) => visitor.visit_f64(float(number.as_str())?),
            // Nothing of ours takes a date, but containerd's file may hold one.
            DeValue::Datetime(_) => visitor.visit_unit(),
            DeValue::Array(items) => {
                let items = items.iter().map(|item| self.of(item));
                visitor.visit_seq(SeqDeserializer::new(items))
            }
            DeValue::Table(table) => visitor.visit_map(TableReader {
                table: self,
                entries: table.iter(),
                value: self,
            }),
        }?;
        // Its type may yet refuse it as a whole.
        self.mark();
        Ok(read)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.mark();
        match self.value.get_ref() {
            DeValue::String(word) => visitor.visit_enum(StrDeserializer::new(word)),
            _ => Err(Error::custom("expected a word in quotes")),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl IntoDeserializer<'_> for ValueReader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn float(text: &str) -> Result<f64, Error> {
    text.parse()
        .map_err(|_| Error::custom("the number is too large"))
}

struct TableReader<'a> {
    table: ValueReader<'a>,
    entries: toml::map::Iter<'a, Spanned<DeString<'a>>, Spanned<DeValue<'a>>>,
    /// That of the last key.
    value: ValueReader<'a>,
}

impl<'de> MapAccess<'de> for TableReader<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some((key, value)) = self.entries.next() else {
            // A missing field is the table's mistake.
            self.table.mark();
            return Ok(None);
        };
        self.table.position.set(key.span().start);
        self.value = self.table.of(value);
        seed.deserialize(StrDeserializer::new(key.get_ref()))
            .map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(self.value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_json::Value;

    use super::*;
    use crate::kube::{Component, Minor};
    use crate::node::Profile;
    use crate::node::settings::Settings;

    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(deny_unknown_fields)]
    struct Sample {
        name: String,
        ports: Option<BTreeMap<Component, u16>>,
        #[serde(default)]
        step: Vec<Step>,
    }

    #[derive(Debug, Deserialize, PartialEq)]
    struct Step {
        component: Component,
        since: Option<Minor>,
    }

    fn as_toml_reads<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
        Ok(toml::from_str(text)?)
    }

    #[test]
    fn values_and_mistakes_are_those_of_toml() {
        for rest in [
            "",
            "ports = { kubelet = 0x10, kube-proxy = 1_000 }",
            "[[step]]\ncomponent = 'kubelet'\nsince = '1.30'",
            "nmae = 1",
            "name = 'twice'",
            "ports = 1.5",
            "ports.kubelet = 70000",
            "ports.kubelet = -1",
            "ports.kubelt = 1",
            "[[step]]\ncomponent = 'kubelet'\n[[step]]\nsince = '1.30'",
            "[[step]]\ncomponent = 'kubelt'",
            "[[step]]\ncomponent = 'kubelet'\nsince = 'soon'",
            "step = [\n{ component = 'kubelet' },\ntrue]",
        ] {
            let text = format!("name = \"a\\tb\"\n{rest}");
            assert_eq!(from_text::<Sample>(&text), as_toml_reads(&text), "{text}");
        }
        let untyped = "a = [1, -2.5e3, +inf, true, { b = 'c' }]";
        assert_eq!(from_text::<Value>(untyped), as_toml_reads(untyped));
        assert!(from_text::<Value>("a = 1979-05-27\nb = 18446744073709551615").is_ok());
    }

    #[test]
    fn settings_and_a_profile_with_any_line_missing_or_misspelt_fail_as_with_toml() {
        fn compare<T: DeserializeOwned>(text: &str) {
            for line in text.lines().filter(|line| !line.is_empty()) {
                let misspelt = [("= \"", "= \"?"), ("= [", "= [1.5, "), (" = ", "x = ")]
                    .map(|(right, wrong)| line.replacen(right, wrong, 1));
                for other in misspelt.iter().map(String::as_str).chain([""]) {
                    let text = text.replacen(line, other, 1);
                    let ours = from_text::<T>(&text).err().map(|mistake| mistake.offset);
                    let theirs = as_toml_reads::<T>(&text)
                        .err()
                        .map(|mistake| mistake.offset);
                    assert_eq!(ours, theirs, "{other:?} for {line:?}");
                }
            }
        }
        compare::<Profile>(include_str!("../profiles/microk8s.toml"));
        compare::<Settings>(
            "mode = \"audit\"\nskip = [\"a\"]\n[apiserver]\nport = 1\nbackends = [\"a:1\"]",
        );
    }
}
