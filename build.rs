//! Embeds what lives beside the source: model families, the manual page of each check, and the built playground.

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
    // Set where the command line is built, which it never is for Wasm.
    println!("cargo::rustc-check-cfg=cfg(command_line)");
    if env::var_os("CARGO_FEATURE_CLI").is_some() && env::var("CARGO_CFG_TARGET_ARCH")? != "wasm32" {
        println!("cargo::rustc-cfg=command_line");
        fs::write(out.join("site.rs"), site(&Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("dist"), &out)?)?;
    }
    Ok(())
}

/// Every file below `folder` whose name has this ending, sorted by name.
fn files(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path, ending)?);
        } else if path.to_string_lossy().ends_with(ending) {
            found.push(path);
        }
    }
    found.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    Ok(found)
}

/// A `&[(file stem, text)]` of the `.family` files.
fn families(folder: &Path) -> Result<String> {
    let mut table = String::from("&[");
    for path in files(folder, ".family")? {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        write!(table, "({name:?}, {:?}),", fs::read_to_string(&path)?)?;
    }
    Ok(table + "]")
}

/// A `&[(code, page)]` of the module comments that open with `# code`.
fn manual(folder: &Path) -> Result<String> {
    let mut table = String::from("&[");
    for path in files(folder, ".rs")? {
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

/// A `&[(path, content)]` of the files that `scripts/bundle` built, or an empty one.
fn site(dist: &Path, out: &Path) -> Result<String> {
    // What `trunk serve` leaves behind lacks this file, and is not worth carrying.
    let last = dist.join("standalone.html");
    if !last.is_file() {
        #[cfg(unix)]
        await_file(&last, out)?;
        return Ok("&[]".to_owned());
    }
    let mut table = String::from("&[");
    for path in files(dist, "")? {
        let name = path.strip_prefix(dist)?.to_string_lossy().replace('\\', "/");
        if !name.starts_with('.') {
            write!(table, "({name:?}, include_bytes!({path:?})),")?;
        }
    }
    Ok(table + "]")
}

/// Has this script run again once `file` appears.
///
/// Watching a missing path would rebuild the crate every time. Cargo passes over a broken link in a
/// watched folder, though, and follows it when it mends.
#[cfg(unix)]
fn await_file(file: &Path, out: &Path) -> Result<()> {
    let folder = out.join("awaited");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir(&folder)?;
    std::os::unix::fs::symlink(file, folder.join("link"))?;
    fs::File::open(&folder)?.set_modified(std::time::UNIX_EPOCH)?;
    println!("cargo::rerun-if-changed={}", folder.display());
    Ok(())
}
