//! Finds containerd's config, and the files that it imports.

use std::path::{Path, PathBuf};

use super::read::ConfigReader;
use crate::node::containerd::DEFAULT_CONFIG;
use crate::node::sources::matching;
use crate::syntax::yaml::{Document, Yaml};

const MOST_FILES: usize = 256;

impl ConfigReader<'_> {
    /// Breadth first, and each file once, as containerd does.
    pub fn read_with_imports(&mut self) {
        let profile = &self.node.profile;
        let named = self.path_in("config");
        // A snap's wrapper writes NAME.toml from NAME-template.toml at each start.
        let is_source = |config: &Path, named: &Path| {
            Path::new(&config.to_string_lossy().replace("-template", "")) == named
        };
        let stock = profile.containerd.iter().find(|it| match &named {
            Some(named) => is_source(&it.config, named),
            None => self.daemon.unit().is_none() || profile.snap.is_none(),
        });
        let main = stock
            .map(|it| it.config.clone())
            .or(named.clone())
            .unwrap_or(DEFAULT_CONFIG.into());
        let is_optional = named.is_none() || main == Path::new(DEFAULT_CONFIG);
        if !self.config.faults.is_empty()
            || (is_optional && matches!(self.node.files.read(&main), Ok(None)))
        {
            return;
        }

        let mut variables = Vec::new();
        if let Some(stock) = stock.filter(|it| !it.variables.is_empty()) {
            variables.extend(
                stock
                    .variables
                    .clone()
                    .into_iter()
                    .chain(profile.snap_variables()),
            );
        }
        self.read_file(&main, |path, bytes| {
            let mut text = String::from_utf8_lossy(&bytes).into_owned();
            for (name, value) in &variables {
                text = text.replace(&format!("${{{name}}}"), value);
            }
            Document::parse_toml(path, text.as_bytes().into())
        });
        self.config.main = Some(main);

        let mut next = 0;
        while let Some(document) = self
            .config
            .documents
            .get(next)
            .filter(|_| next < MOST_FILES)
            .cloned()
        {
            next += 1;
            for pattern in document
                .root
                .at(&["imports"])
                .items()
                .iter()
                .filter_map(Yaml::string)
            {
                for path in self.imported(&document.path.with_file_name("").join(pattern)) {
                    if !self.config.paths().any(|known| known == path) {
                        self.read_file(&path, Document::parse_toml);
                    }
                }
            }
        }
    }

    fn imported(&mut self, pattern: &Path) -> Vec<PathBuf> {
        let text = pattern.to_string_lossy();
        if !text.contains('*') {
            return vec![pattern.components().collect()];
        }
        self.config
            .folders
            .push(pattern.with_file_name("").components().collect());
        matching(&self.node.files, &text).unwrap_or_default()
    }
}
