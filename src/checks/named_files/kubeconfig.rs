//! What the Kubernetes client demands of a kubeconfig's current context.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::reader::{Checked, Effect, Reader};
use super::text;
use crate::kube::Minor;
use crate::node::{in_current_context, pem};

/// Before it, a client took a CA that it could not parse for no CA.
pub const FIRST_TO_PARSE_AUTHORITIES: Minor = Minor(22);

/// The cluster and the user of the current context.
pub struct CurrentContext<'a> {
    reader: Reader<'a>,
    path: &'a Path,
    pub cluster: Json,
    pub user: Json,
}

/// A certificate or a key, embedded or in a file of its own.
pub struct Credential {
    pub file: Option<PathBuf>,
    pub pem: Rc<[u8]>,
}

impl<'a> CurrentContext<'a> {
    pub fn read(reader: Reader<'a>, path: &'a Path) -> Checked<Self> {
        let tree = reader.document(path)?.root;
        let root = tree.to_json();
        if !matches!(text(&root, "kind"), "" | "Config")
            || !matches!(text(&root, "apiVersion"), "" | "v1")
        {
            return reader.lacks(path, "a kubeconfig");
        }
        for key in ["clusters", "contexts", "users"] {
            let entries = root[key].as_array().into_iter().flatten();
            let mut names = BTreeSet::new();
            if !entries
                .map(|entry| text(entry, "name"))
                .all(|name| names.insert(name))
            {
                let what = format!("has two {key} of one name");
                return reader.fail(path, "same name", &what, "keep one of them");
            }
        }
        Ok(Self {
            reader,
            path,
            cluster: in_current_context(&tree, "cluster").to_json(),
            user: in_current_context(&tree, "user").to_json(),
        })
    }

    fn fail<T>(&self, rule: &'static str, what: &str) -> Checked<T> {
        let remedy = "correct it, or issue it again";
        self.reader.fail(self.path, rule, what, remedy)
    }

    fn beside(&self, file: &str) -> PathBuf {
        self.path.with_file_name("").join(file)
    }

    pub fn credential(&self, section: &Json, key: &str) -> Checked<Option<Credential>> {
        match (text(section, key), text(section, &format!("{key}-data"))) {
            ("", "") => Ok(None),
            (file, "") => {
                let file = self.beside(file);
                Ok(Some(Credential {
                    pem: self.reader.bytes(&file)?,
                    file: Some(file),
                }))
            }
            ("", data) => match STANDARD.decode(data.replace(char::is_whitespace, "")) {
                Ok(pem) => Ok(Some(Credential {
                    file: None,
                    pem: pem.into(),
                })),
                Err(_) => self.fail("base64", &format!("has a {key}-data that is not base64")),
            },
            _ => self.fail("twice", &format!("has both {key} and {key}-data")),
        }
    }

    pub fn check(&self) -> Checked {
        let server = text(&self.cluster, "server");
        if server.is_empty() && self.reader.daemon.value("master").is_none() {
            let wanted = "a kubeconfig whose current-context leads to a server";
            return self.reader.lacks(self.path, wanted);
        }
        let authority = self.credential(&self.cluster, "certificate-authority")?;
        let pair = match self.credential(&self.user, "client-certificate")? {
            Some(certificate) => match self.credential(&self.user, "client-key")? {
                Some(key) => Some((certificate, key)),
                None => return self.fail("no key", "has a client certificate and no client key"),
            },
            None => None,
        };
        if !server.starts_with("https://") {
            return Ok(());
        }
        let token_file = text(&self.user, "tokenFile");
        if !token_file.is_empty() && text(&self.user, "token").is_empty() {
            self.reader.bytes(&self.beside(token_file))?;
        }
        if let Some(authority) = authority {
            self.check_authority(&authority)?;
        }
        let Some((certificate, key)) = pair else {
            return Ok(());
        };
        // A pair of files is parsed only when a server asks for it.
        let effect = match (&certificate.file, &key.file) {
            (Some(_), Some(_)) => Effect::Limps,
            _ => Effect::Exits,
        };
        let checked = self.check_pair(&certificate, &key);
        checked.map_err(|defect| defect.at_most(effect))
    }

    fn check_authority(&self, authority: &Credential) -> Checked {
        if self.cluster["insecure-skip-tls-verify"] == true {
            let what = "has both a certificate authority and insecure-skip-tls-verify";
            return self.fail("insecure", what);
        }
        if !authority.pem.is_empty()
            && pem::certificates(&authority.pem).is_empty()
            && self.reader.minor() >= Some(FIRST_TO_PARSE_AUTHORITIES)
        {
            let what = "has a certificate authority that is no PEM certificate";
            return self.fail("authority", what);
        }
        Ok(())
    }

    fn check_pair(&self, certificate: &Credential, key: &Credential) -> Checked {
        let certificates = pem::certificates(&certificate.pem);
        let what = match (certificates.first(), pem::private_key(&key.pem)) {
            (None, _) => "has a client certificate that is no PEM certificate",
            (_, None) => "has a client key that is no PEM private key",
            (Some(certificate), Some(key)) if certificate.key.differs_from(&key) => {
                "has a client key that does not match its certificate"
            }
            _ => return Ok(()),
        };
        self.fail("pair", what)
    }
}
