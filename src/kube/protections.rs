//! The settings that protect a cluster, or lead to its data. Going back on one can open a node or lock everyone out.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Authorization,
    Authentication,
    Admission,
    Encryption,
    Audit,
    Tls,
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
                                   "etcd-cafile", "etcd-certfile", "etcd-keyfile", "rotate-", "root-ca-file"]),
    (Protection::Datastore,      &["etcd-servers", "etcd-prefix", "storage-backend"]),
];

impl Protection {
    pub fn of(flag: &str) -> Option<Self> {
        let has_it = |starts: &[&str]| starts.iter().any(|start| flag.starts_with(start));
        let (protection, _) = FLAGS.iter().find(|(_, starts)| has_it(starts))?;
        Some(*protection)
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Authorization => "authorization",
            Self::Authentication => "authentication",
            Self::Admission => "admission control",
            Self::Encryption => "encryption",
            Self::Audit => "audit logging",
            Self::Tls => "TLS",
            Self::Datastore => "the datastore's address",
        })
    }
}
