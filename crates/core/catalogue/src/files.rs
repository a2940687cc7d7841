//! Where the entries come from.
//!
//! Every suite depends on this crate, so it does not contain the catalogue: editing an entry would
//! rebuild them all. The runner carries a copy and hands it to [`embed`]. Other programs read the
//! checkout's files when they run.

use crate::Fix;
use once_cell::sync::OnceCell;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The environment variable that tells a test program, away from its checkout, where the catalogue
/// is.
pub const DIRECTORY_VARIABLE: &str = "PMUCHECK_CATALOGUE";

static EMBEDDED: OnceCell<Vec<(&'static Path, &'static str)>> = OnceCell::new();
static RELOCATED: OnceCell<PathBuf> = OnceCell::new();
static ENTRIES: OnceCell<Vec<Fix>> = OnceCell::new();

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    fix: Vec<Fix>,
}

fn is_catalogue_file(path: &Path) -> bool {
    // Editors keep their locks and drafts in hidden files.
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !is_hidden && path.extension().is_some_and(|extension| extension == "toml")
}

/// The entries of these files, given by path and text, in the order of the paths.
fn parse(mut files: Vec<(&Path, &str)>) -> Result<Vec<Fix>, String> {
    files.sort();
    let mut entries: Vec<Fix> = Vec::new();
    for (path, text) in files {
        let file: File =
            toml::from_str(text).map_err(|error| format!("{}: {error}", path.display()))?;
        for fix in file.fix {
            if entries.iter().any(|earlier| earlier.key == fix.key) {
                return Err(format!(
                    "{}: the key {} is in the catalogue twice",
                    path.display(),
                    fix.key
                ));
            }
            entries.push(fix);
        }
    }
    Ok(entries)
}

/// Names the catalogue's folder, for a program that is installed with a copy of it. Call it before
/// [`all`].
pub fn relocate(directory: PathBuf) {
    RELOCATED.get_or_init(|| directory);
}

/// The checkout that this program is run in. That need not be the one it was built in, which may
/// have been copied since.
pub fn checkout() -> Option<PathBuf> {
    // Cargo sets the variable whenever it runs a program, a test or a macro.
    let starts = [
        env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from),
        env::current_dir().ok(),
        env::current_exe().ok(),
    ];
    let mut folders = starts.iter().flatten().flat_map(|start| start.ancestors());
    folders.find(|folder| folder.join("fixtures/fixes").is_dir()).map(Path::to_owned)
}

/// The catalogue's folder: in the [`checkout`], unless [`relocate`] has named another.
pub fn source_directory() -> PathBuf {
    RELOCATED
        .get()
        .cloned()
        .unwrap_or_else(|| checkout().unwrap_or_default().join("fixtures/fixes"))
}

/// The entries in a folder as they are now, or a message that names the file at fault.
pub fn read_directory(directory: &Path) -> Result<Vec<Fix>, String> {
    let listing = directory.read_dir().map_err(|error| {
        format!(
            "{}: {error}; set {DIRECTORY_VARIABLE} to a copy of fixtures/fixes",
            directory.display()
        )
    })?;
    let mut files = Vec::new();
    for path in listing.flatten().map(|entry| entry.path()).filter(|path| is_catalogue_file(path)) {
        let text =
            fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        files.push((path, text));
    }
    parse(files.iter().map(|(path, text)| (path.as_path(), text.as_str())).collect())
}

/// Makes these files, given by path and text, the catalogue of this program. Call it before
/// [`all`].
pub fn embed(files: impl IntoIterator<Item = (&'static Path, &'static str)>) {
    EMBEDDED
        .get_or_init(|| files.into_iter().filter(|(path, _)| is_catalogue_file(path)).collect());
}

/// Every entry, file by file.
///
/// # Panics
/// If the catalogue is missing or malformed.
pub fn all() -> &'static [Fix] {
    ENTRIES.get_or_init(|| {
        let entries = match EMBEDDED.get() {
            Some(files) => parse(files.clone()),
            None => read_directory(
                &env::var_os(DIRECTORY_VARIABLE).map_or_else(source_directory, PathBuf::from),
            ),
        };
        entries.unwrap_or_else(|message| panic!("{message}"))
    })
}

/// The entry with this key.
pub fn find(key: &str) -> Option<&'static Fix> {
    all().iter().find(|fix| fix.key == key)
}

/// The key that someone who typed `mistyped` most likely meant.
pub fn nearest_key<'a>(entries: &'a [Fix], mistyped: &str) -> Option<&'a str> {
    entries.iter().map(|fix| fix.key.as_str()).min_by_key(|key| strsim::levenshtein(key, mistyped))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRY: &str = "[[fix]]\nkey = 'k'\nkind = 'fix'\nsubject = 's'\n";

    #[test]
    fn a_key_in_two_files_is_refused() {
        let error =
            parse(vec![(Path::new("b.toml"), ENTRY), (Path::new("a.toml"), ENTRY)]).unwrap_err();
        assert_eq!(error, "b.toml: the key k is in the catalogue twice");
    }

    #[test]
    fn a_malformed_entry_is_named_with_its_file_and_line() {
        let error =
            parse(vec![(Path::new("a.toml"), &format!("{ENTRY}release = 'soon'"))]).unwrap_err();
        assert!(error.starts_with("a.toml: ") && error.contains("line 5"), "{error}");
    }

    #[test]
    fn the_catalogue_is_well_formed() {
        assert!(!all().is_empty());
        for fix in all() {
            let is_hash =
                |hash: &String| hash.len() >= 12 && hash.chars().all(|c| c.is_ascii_hexdigit());
            assert!(
                fix.commit.iter().chain(&fix.broken_by).all(is_hash),
                "{}: a hash has twelve digits or more",
                fix.key
            );
            assert!(
                fix.release.is_some() != fix.finding.is_some(),
                "{}: an entry has either a release or a finding",
                fix.key
            );
            assert!(
                fix.release.iter().all(|release| release.patch == 0),
                "{}: a mainline release is x.y",
                fix.key
            );
            assert!(
                fix.stable.iter().all(|stable| stable.patch != 0),
                "{}: a stable version is x.y.z",
                fix.key
            );
        }
    }
}
