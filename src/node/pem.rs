//! Certificates and keys, read no more strictly than Go reads them, and only as far as their names, dates and public parts.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use x509_cert::der::Decode;
use x509_cert::name::Name;
use x509_cert::time::Time;

use super::Certificate;

const INTEGER: u8 = 0x02;
const OCTET_STRING: u8 = 0x04;
const SEQUENCE: u8 = 0x30;
const FIELD_0: u8 = 0xa0;
const FIELD_1: u8 = 0xa1;
const EXTENSIONS: u8 = 0xa3;
const DNS_NAME: u8 = 0x82;
const ADDRESS: u8 = 0x87;
const ALTERNATIVE_NAMES: &[u8] = &[0x55, 0x1d, 0x11];

const RSA: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x01, 0x01];
const ELLIPTIC: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x02, 0x01];

#[derive(Clone, Debug, PartialEq)]
pub enum PublicPart {
    Modulus(Vec<u8>),
    /// The point's x. A private key need not carry it.
    Point(Option<Vec<u8>>),
    OtherAlgorithm,
}

impl PublicPart {
    /// Whether the two are sure to be of different keys.
    pub fn differs_from(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Point(None), Self::Point(_)) | (Self::Point(_), Self::Point(None)) => false,
            _ => self != other,
        }
    }
}

/// The label and the content of each whole block. Go skips the others too.
fn blocks(pem: &[u8]) -> Vec<(String, Vec<u8>)> {
    let text = String::from_utf8_lossy(pem);
    let mut blocks = Vec::new();
    let mut label = None;
    let mut body = String::new();
    for line in text.lines().map(str::trim_end) {
        if let Some(rest) = line.strip_prefix("-----BEGIN ") {
            label = rest.strip_suffix("-----");
            body.clear();
        } else if line.starts_with("-----END ") {
            body.retain(|character| !character.is_ascii_whitespace());
            if let (Some(label), Ok(content)) = (label.take(), STANDARD.decode(&body)) {
                blocks.push((label.to_owned(), content));
            }
        } else if !line.contains(':') {
            body.push_str(line);
        }
    }
    blocks
}

/// One value in DER.
#[derive(Clone, Copy)]
struct Element<'a> {
    tag: u8,
    content: &'a [u8],
    whole: &'a [u8],
}

fn first_element(bytes: &[u8]) -> Option<Element<'_>> {
    let (start, length) = match usize::from(*bytes.get(1)?) {
        short @ ..=0x7f => (2, short),
        long @ 0x81..=0x83 => {
            let digits = bytes.get(2..2 + long - 0x80)?;
            let add = |length: usize, digit: &u8| length << 8 | usize::from(*digit);
            (2 + digits.len(), digits.iter().fold(0, add))
        }
        _ => return None,
    };
    let whole = bytes.get(..start + length)?;
    Some(Element {
        tag: bytes[0],
        content: &whole[start..],
        whole,
    })
}

/// The members of the sequence that `bytes` begin with.
fn members(bytes: &[u8]) -> Option<Vec<Element<'_>>> {
    let sequence = first_element(bytes).filter(|element| element.tag == SEQUENCE)?;
    let mut rest = sequence.content;
    let mut members = Vec::new();
    while !rest.is_empty() {
        let member = first_element(rest)?;
        rest = &rest[member.whole.len()..];
        members.push(member);
    }
    Some(members)
}

/// From a bit string, whose first byte counts unused bits, and whose second says if y is left out.
fn point(bits: &[u8]) -> PublicPart {
    PublicPart::Point(match bits {
        [_, 4, both @ ..] => Some(both[..both.len() / 2].to_vec()),
        [_, 2 | 3, x @ ..] => Some(x.to_vec()),
        _ => None,
    })
}

/// The names, which Go reads only when it needs them, are empty where they cannot be read.
fn certificate(der: &[u8]) -> Option<Certificate> {
    let mut fields = members(members(der)?.first()?.whole)?;
    fields.retain(|field| field.tag != FIELD_0);
    let [_serial, _signature, issuer, validity, subject, key, ..] = fields[..] else {
        return None;
    };
    let [algorithm, bits] = members(key.whole)?[..] else {
        return None;
    };
    let key = match members(algorithm.whole)?.first()?.content {
        RSA => PublicPart::Modulus(members(bits.content.get(1..)?)?.first()?.content.to_vec()),
        ELLIPTIC => point(bits.content),
        _ => PublicPart::OtherAlgorithm,
    };
    let [from, until] = members(validity.whole)?[..] else {
        return None;
    };
    let time = |date: Element| Time::from_der(date.whole).ok();
    let seconds = |date| Some(time(date)?.to_unix_duration().as_secs());
    let mut certificate = Certificate {
        common_name: common_name(subject).unwrap_or_default(),
        names: Vec::new(),
        addresses: Vec::new(),
        is_own_issuer: issuer.whole == subject.whole,
        valid: seconds(until).map(|until| seconds(from).unwrap_or(0)..=until),
        key,
    };
    for Element { tag, content, .. } in alternative_names(&fields).unwrap_or_default() {
        match (
            tag,
            <[u8; 4]>::try_from(content),
            <[u8; 16]>::try_from(content),
        ) {
            (DNS_NAME, ..) => certificate
                .names
                .push(String::from_utf8_lossy(content).to_lowercase()),
            (ADDRESS, Ok(v4), _) => certificate.addresses.push(v4.into()),
            (ADDRESS, _, Ok(v6)) => certificate.addresses.push(v6.into()),
            _ => {}
        }
    }
    Some(certificate)
}

fn common_name(subject: Element) -> Option<String> {
    let subject = Name::from_der(subject.whole).ok()?;
    Some(subject.common_name().ok()??.value().into_owned())
}

fn alternative_names<'a>(fields: &[Element<'a>]) -> Option<Vec<Element<'a>>> {
    let extensions = members(fields.iter().find(|field| field.tag == EXTENSIONS)?.content)?;
    let mut all = extensions
        .iter()
        .filter_map(|extension| members(extension.whole));
    let extension = all.find(|parts| {
        parts
            .first()
            .is_some_and(|id| id.content == ALTERNATIVE_NAMES)
    })?;
    members(extension.last()?.content)
}

/// PKCS #1, SEC 1 or PKCS #8, whatever the label says.
fn private_part(der: &[u8]) -> Option<PublicPart> {
    let fields = members(der)?;
    let [version, second, ..] = fields[..] else {
        return None;
    };
    match (version.tag, second.tag) {
        (INTEGER, INTEGER) => Some(PublicPart::Modulus(second.content.to_vec())),
        (INTEGER, OCTET_STRING) => match fields.iter().find(|field| field.tag == FIELD_1) {
            Some(public) => Some(point(first_element(public.content)?.content)),
            None => Some(PublicPart::Point(None)),
        },
        (INTEGER, SEQUENCE) => match members(second.whole)?.first()?.content {
            RSA | ELLIPTIC => private_part(fields.get(2)?.content),
            _ => Some(PublicPart::OtherAlgorithm),
        },
        _ => None,
    }
}

pub fn certificates(pem: &[u8]) -> Vec<Certificate> {
    let mut blocks = blocks(pem);
    blocks.retain(|(label, _)| label == "CERTIFICATE");
    blocks
        .iter()
        .filter_map(|(_, der)| certificate(der))
        .collect()
}

/// The public part of the first private key that is not encrypted.
pub fn private_key(pem: &[u8]) -> Option<PublicPart> {
    let mut blocks = blocks(pem);
    blocks.retain(|(label, _)| label.ends_with("PRIVATE KEY"));
    blocks.iter().find_map(|(_, der)| private_part(der))
}

/// Whether it has a certificate, a public key or a private key.
pub fn has_any_key(pem: &[u8]) -> bool {
    blocks(pem).iter().any(|(label, der)| {
        (label.ends_with("PUBLIC KEY") && members(der).is_some())
            || certificate(der).is_some()
            || private_part(der).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (String, String) {
        let pair = rcgen::generate_simple_self_signed(["a".into()]).unwrap();
        (pair.cert.pem(), pair.signing_key.serialize_pem())
    }

    #[test]
    fn a_key_matches_its_own_certificate_alone() {
        let ((certificate, key), (_, other)) = (pair(), pair());
        let both = format!("# text\r\n{key}{certificate}");
        let public = &certificates(both.as_bytes())[0].key;
        assert!(!public.differs_from(&private_key(both.as_bytes()).unwrap()));
        assert!(public.differs_from(&private_key(other.as_bytes()).unwrap()));
        assert!(public.differs_from(&PublicPart::Modulus(vec![1])));
        assert!(!public.differs_from(&PublicPart::Point(None)));
    }

    #[test]
    fn a_cut_certificate_is_none() {
        let (_, der) = &blocks(pair().0.as_bytes())[0];
        for length in 0..der.len() {
            assert!(certificate(&der[..length]).is_none());
        }
    }
}
