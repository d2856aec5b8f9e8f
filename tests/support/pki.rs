//! Certificates and kubeconfigs, from one authority for each test process.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = params("/CN=ca", &[]);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

pub struct Pair {
    pub certificate: String,
    pub key: String,
}

fn params(subject: &str, names: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(
        names
            .iter()
            .map(|name| name.to_string())
            .collect::<Vec<_>>(),
    )
    .unwrap();
    params.distinguished_name = DistinguishedName::new();
    for (kind, value) in subject.split('/').filter_map(|part| part.split_once('=')) {
        params.distinguished_name.push(
            if kind == "CN" {
                DnType::CommonName
            } else {
                DnType::OrganizationName
            },
            value,
        );
    }
    params
}

pub fn authority() -> String {
    AUTHORITY.pem()
}

/// `subject` is like `/O=system:nodes/CN=system:node:w1`.
pub fn issue(subject: &str, names: &[&str]) -> Pair {
    let key = KeyPair::generate().unwrap();
    Pair {
        certificate: params(subject, names)
            .signed_by(&key, &AUTHORITY)
            .unwrap()
            .pem(),
        key: key.serialize_pem(),
    }
}

pub fn expired(subject: &str) -> String {
    let mut params = params(subject, &[]);
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let key = KeyPair::generate().unwrap();
    params.signed_by(&key, &AUTHORITY).unwrap().pem()
}

pub fn kubeconfig(server: &str, subject: &str) -> String {
    let Pair { certificate, key } = issue(subject, &[]);
    let [authority, certificate, key] =
        [authority(), certificate, key].map(|pem| STANDARD.encode(pem));
    format!(
        "apiVersion: v1
kind: Config
current-context: node
contexts:
- name: node
  context: {{cluster: main, user: me}}
clusters:
- name: main
  cluster:
    certificate-authority-data: {authority}
    server: https://{server}
users:
- name: me
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
"
    )
}
