//! Embeds what lives beside the source: model families, the manual page of each check, and the built playground.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The properties by which a family is looked up. They go into a catalogue, so that a search reads no family's text.
const LISTED: [&str; 5] = ["model_type", "classes", "converts", "hub", "presets"];

/// The families that the page's first download holds, with the files that they include. The gallery needs no others.
const COMMON: [(&str, &[&str]); 2] = [
    ("keras", &["_hub_layers", "_tasks", "gemma", "gemma3", "llama", "llama3"]),
    ("torch", &["gemma", "jamba", "llama", "mistral", "qwen2", "qwen3"]),
];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut rare = String::new();
    let mut tables = format!("pub(super) const LISTED: [&str; {}] = {LISTED:?};", LISTED.len());
    for (framework, common) in COMMON {
        let table = families(&Path::new("src/model/families").join(framework), common, &mut rare)?;
        write!(tables, "pub(crate) static {}: Families = Families(&{table});", framework.to_uppercase())?;
    }
    fs::write(out.join("families.rs"), tables)?;
    fs::write(out.join("families.txt"), rare)?;
    let manual = manual(Path::new("src/checks"))?;
    // The page needs the codes before it loads the manual.
    let codes = manual.split('\0').filter_map(|page| page.split_inclusive('\n').next());
    fs::write(out.join("codes.txt"), codes.collect::<String>())?;
    fs::write(out.join("manual.txt"), manual)?;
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

/// The `Store` of the `.family` files. The texts that it leaves out go to the end of `rare`.
fn families(folder: &Path, common: &[&str], rare: &mut String) -> Result<String> {
    let mut sources = BTreeMap::new();
    for path in files(folder, ".family")? {
        sources.insert(path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), fs::read_to_string(&path)?);
    }
    let mut kept = common.to_vec();
    let mut next = 0;
    while let Some(name) = kept.get(next) {
        let source = sources.get(*name).ok_or_else(|| format!("{} has no {name}.family", folder.display()))?;
        let included = source.lines().filter_map(|line| {
            line.trim()
                .split_once(' ')
                .filter(|(keyword, _)| ["include", "import"].contains(keyword))
                .map(|(_, name)| name)
        });
        kept.extend(included.filter(|name| !kept.contains(name)).collect::<Vec<_>>());
        next += 1;
    }

    let (mut catalogue, mut common, mut table) = (String::new(), String::new(), String::new());
    for (name, source) in &sources {
        let is_rare = !kept.contains(&name.as_str());
        let texts = if is_rare { &mut *rare } else { &mut common };
        let (entry, text) = (catalogue.len(), texts.len());
        let mut is_listed = false;
        for line in source.lines() {
            let key = line.strip_prefix('@').and_then(|rest| rest.split(' ').next());
            is_listed = key.is_some_and(|key| LISTED.contains(&key)) || (is_listed && line.starts_with(' '));
            if !line.trim_start().starts_with('#') {
                writeln!(if is_listed { &mut catalogue } else { &mut *texts }, "{line}")?;
            }
        }
        let (entry, text) = (entry..catalogue.len(), text..texts.len());
        write!(table, "File {{ name: {name:?}, entry: {entry:?}, text: {text:?}, is_rare: {is_rare} }},")?;
    }
    Ok(format!("Store {{ files: &[{table}], catalogue: {catalogue:?}, common: {common:?} }}"))
}

/// The module comments that open with `# code`, each as a NUL, its code and its page.
fn manual(folder: &Path) -> Result<String> {
    let mut pages = String::new();
    for path in files(folder, ".rs")? {
        let source = fs::read_to_string(&path)?;
        let mut lines = source
            .lines()
            .map_while(|line| line.strip_prefix("//!"))
            .map(|line| line.strip_prefix(' ').unwrap_or(line));
        if let Some(code) = lines.next().and_then(|title| title.strip_prefix("# ")) {
            let page = lines.collect::<Vec<_>>().join("\n");
            write!(pages, "\0{code}\n{}", page.trim())?;
        }
    }
    Ok(pages)
}

/// A `&[(path, content)]` of the files that `scripts/bundle` built, or an empty one.
fn site(dist: &Path, out: &Path) -> Result<String> {
    // What `trunk serve` leaves behind lacks this file, and is not worth carrying.
    let last = dist.join("standalone.html");
    if !last.is_file() {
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

/// Other systems need a privilege to make a link, so there the crate is rebuilt each time until the file appears.
#[cfg(not(unix))]
fn await_file(file: &Path, _: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed={}", file.display());
    Ok(())
}
