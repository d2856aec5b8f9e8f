//! The settings that protect a cluster, or lead to its data. Going back on one can open a node or lock everyone out.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Protection {
    Authorization,
    Authentication,
    #[strum(to_string = "admission control")]
    Admission,
    Encryption,
    #[strum(to_string = "audit logging")]
    Audit,
    #[strum(to_string = "TLS")]
    Tls,
    #[strum(to_string = "the datastore's address")]
    Datastore,
}

/// The flags that name the keys of the stored Secrets.
pub const ENCRYPTION_FLAGS: [&str; 2] = [
    "encryption-provider-config",
    "experimental-encryption-provider-config",
];

/// How the names of each one's flags begin. A config field goes by its flag.
#[rustfmt::skip]
const FLAGS: [(Protection, &[&str]); 7] = [
    (Protection::Authorization,  &["authorization-", "read-only-port", "use-service-account-credentials"]),
    (Protection::Authentication, &["authentication-", "anonymous-auth", "client-ca-file", "token-auth-file", "oidc-",
                                   "service-account-", "api-audiences", "requestheader-", "enable-bootstrap-token-auth"]),
    (Protection::Admission,      &["admission-control", "enable-admission-plugins", "disable-admission-plugins",
                                   "allow-privileged"]),
    (Protection::Encryption,     &ENCRYPTION_FLAGS),
    (Protection::Audit,          &["audit-"]),
    (Protection::Tls,            &["tls-", "kubelet-certificate-authority", "kubelet-client-", "proxy-client-",
                                   "etcd-cafile", "etcd-certfile", "etcd-keyfile", "rotate-", "root-ca-file",
                                  "client-cert-auth", "peer-client-cert-auth", "cipher-suites"]),
    (Protection::Datastore,      &["etcd-servers", "etcd-prefix", "storage-backend"]),
];

impl Protection {
    pub fn of(flag: &str) -> Option<Self> {
        let has_it = |starts: &[&str]| starts.iter().any(|start| flag.starts_with(start));
        let (protection, _) = FLAGS.iter().find(|(_, starts)| has_it(starts))?;
        Some(*protection)
    }
}
