//! Embeds the data that lives beside the source: model families and the manual page of each check.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for framework in ["keras", "torch"] {
        let table = families(&Path::new("src/model/families").join(framework))?;
        fs::write(out.join(format!("{framework}_families.rs")), table)?;
    }
    fs::write(out.join("manual.rs"), manual(Path::new("src/checks"))?)?;
    if env::var("CARGO_CFG_TARGET_ARCH")? == "wasm32" {
        // The default of 1 MiB is too little for input nested as deeply as the limits allow.
        println!("cargo::rustc-link-arg-bins=-zstack-size={}", 8 << 20);
    }
    Ok(())
}

/// Every file below `folder` with this extension, sorted by name.
fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path, extension)?);
        } else if path.extension().is_some_and(|e| e == extension) {
            found.push(path);
        }
    }
    found.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    Ok(found)
}

/// A `&[(file stem, text)]` of the `.family` files.
fn families(folder: &Path) -> Result<String> {
    let mut table = String::from("&[");
    for path in files(folder, "family")? {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        write!(table, "({name:?}, {:?}),", fs::read_to_string(&path)?)?;
    }
    Ok(table + "]")
}

/// A `&[(code, page)]` of the module comments that open with `# code`.
fn manual(folder: &Path) -> Result<String> {
    let mut table = String::from("&[");
    for path in files(folder, "rs")? {
        let source = fs::read_to_string(&path)?;
        let mut lines = source
            .lines()
            .map_while(|line| line.strip_prefix("//!"))
            .map(|line| line.strip_prefix(' ').unwrap_or(line));
        if let Some(code) = lines.next().and_then(|title| title.strip_prefix("# ")) {
            let page = lines.collect::<Vec<_>>().join("\n");
            write!(table, "({code:?}, {:?}),", page.trim())?;
        }
    }
    Ok(table + "]")
}
