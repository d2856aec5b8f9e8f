//! Turns the built-in profiles and patches into JSON. Parsing them as TOML would take a quarter of a pre-start run.

use std::error::Error;
use std::fs;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    for folder in ["src/node/profiles", "src/fixes/patches"] {
        println!("cargo::rerun-if-changed={folder}");
        fs::create_dir_all(out.join(folder))?;
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|end| end == "toml") {
                let value: serde_json::Value = toml::from_str(&fs::read_to_string(&path)?)
                    .map_err(|error| format!("{}: {error}", path.display()))?;
                fs::write(out.join(path).with_extension("json"), value.to_string())?;
            }
        }
    }
    Ok(())
}
