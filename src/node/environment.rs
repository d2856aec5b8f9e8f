//! The variables that count among a daemon's settings: those that name a proxy, and all of a file that is only for them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Node, StartedBy};
use crate::kube::Component;
use crate::syntax::{Place, args};

/// snapd gives it to every snap's service.
const OF_THE_MACHINE: &str = "/etc/environment";
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

#[derive(Default)]
pub struct Environment {
    pub variables: BTreeMap<String, Variable>,
    /// Also those that could give one and do not exist.
    pub files: Vec<PathBuf>,
}

pub struct Variable {
    pub value: String,
    pub place: Place,
}

pub fn is_proxy_variable(name: &str) -> bool {
    PROXY_VARIABLES
        .iter()
        .any(|it| *it == name || it.to_lowercase() == name)
}

impl Environment {
    /// In capitals, or else in lower case, as Go looks for it.
    pub fn proxy_variable(&self, name: &str) -> Option<(&String, &Variable)> {
        let names = [name.to_owned(), name.to_lowercase()];
        let mut given = names
            .iter()
            .filter_map(|name| self.variables.get_key_value(name));
        given.find(|(_, variable)| !variable.value.is_empty())
    }

    pub fn values(&self) -> Vec<(&String, &String)> {
        self.variables
            .iter()
            .map(|(name, variable)| (name, &variable.value))
            .collect()
    }

    fn add(&mut self, name: &str, value: &str, place: Place) {
        self.variables.insert(
            name.into(),
            Variable {
                value: value.into(),
                place,
            },
        );
    }

    fn add_file(&mut self, path: &Path, bytes: &[u8], counts: fn(&str) -> bool) {
        self.files.push(path.into());
        for (name, value, offset) in args::variables(bytes).filter(|(name, ..)| counts(name)) {
            self.add(&name, &value, Place::at(path, bytes, offset));
        }
    }
}

impl Node {
    pub fn environment_of(&self, component: Component) -> Environment {
        let mut environment = Environment::default();
        let Some(daemon) = self.find_daemon(component) else {
            return environment;
        };
        if let Some(manifest) = daemon.manifest() {
            for entry in manifest.container().at(&["env"]).items() {
                if let Some(name) = entry
                    .at(&["name"])
                    .text()
                    .filter(|name| is_proxy_variable(name))
                {
                    environment.add(
                        name,
                        entry.at(&["value"]).text().unwrap_or_default(),
                        manifest.place_of(entry),
                    );
                }
            }
        }
        let read = |path: &Path| self.files.read(path).ok().flatten().unwrap_or_default();
        if let Some(unit) = daemon.unit() {
            let (variables, files) = unit.environment(&self.files);
            for (name, value, place) in variables
                .into_iter()
                .filter(|(name, ..)| is_proxy_variable(name))
            {
                environment.add(&name, &value, place);
            }
            let usual = unit
                .usual_variables
                .iter()
                .filter(|_| !unit.exists(&self.files));
            let usual = usual
                .flat_map(|it| it.environment_files.clone())
                .filter(|it| self.files.disk.exists(it));
            for path in files.into_iter().chain(usual) {
                environment.add_file(&path, &read(&path), is_proxy_variable);
            }
        }
        if let StartedBy::Snapd(_) = daemon.supervisor {
            let path = Path::new(OF_THE_MACHINE);
            environment.add_file(path, &read(path), is_proxy_variable);
        }
        if let Some(path) = self.own_environment_file(component) {
            // The shell reads it.
            let text = String::from_utf8_lossy(&read(&path)).replace("export ", "");
            environment.add_file(&path, text.as_bytes(), |_| true);
        }
        environment
    }

    /// A snap's service has one beside its args file, unless it shares its process.
    pub fn own_environment_file(&self, component: Component) -> Option<PathBuf> {
        let daemon = self.find_daemon(component)?;
        let StartedBy::Snapd(service) = &daemon.supervisor else {
            return None;
        };
        let folder = self.profile.args_folder.as_ref()?;
        service
            .name
            .ends_with(component.name())
            .then(|| folder.join(format!("{component}-env")))
    }
}
