//! What a tree's patch is. Nothing here changes the tree or its index.

use anyhow::Result;
use lab::Usage;
use lab::command::output;
use std::path::Path;
use std::process::Command;

fn git(tree: &Path, arguments: &[&str]) -> Result<String> {
    let mut git = Command::new("git");
    git.current_dir(tree)
        .env("GIT_OPTIONAL_LOCKS", "0")
        .args(["-c", "diff.autoRefreshIndex=false"]);
    output(git.args(arguments))
}

/// The text of a file at a revision, if it was there and is text.
pub fn text_at(tree: &Path, revision: &str, file: &str) -> Option<String> {
    let shown = Command::new("git")
        .current_dir(tree)
        .args(["cat-file", "blob", &format!("{revision}:./{file}")])
        .output();
    String::from_utf8(shown.ok().filter(|shown| shown.status.success())?.stdout).ok()
}

/// How these files differ from a revision.
pub fn diff_of(tree: &Path, revision: &str, files: &[&str]) -> Result<String> {
    git(
        tree,
        &[&["diff", "--no-color", "--no-ext-diff", "--unified=0", revision, "--"], files].concat(),
    )
}

/// The tracked files that differ from a revision.
fn changed_since(tree: &Path, revision: &str) -> Result<Vec<String>> {
    let names =
        git(tree, &["diff", "--name-only", "--no-renames", "--relative", "-z", revision, "--"])?;
    // Without a refreshed index, git also lists files that were only touched.
    let differs = |file: &&str| {
        !file.is_empty()
            && text_at(tree, revision, file) != std::fs::read_to_string(tree.join(file)).ok()
    };
    Ok(names.split('\0').filter(differs).map(String::from).collect())
}

/// The commit that the patch is against, and the files that it touches.
pub fn patch_of(tree: &Path, base: Option<&str>) -> Result<(String, Vec<String>)> {
    let commit = |revision: &str| {
        let hash = git(
            tree,
            &[
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &format!("{revision}^{{commit}}"),
            ],
        );
        hash.map(|hash| hash.trim().to_owned()).map_err(|_| {
            Usage(format!("{} is no git tree with a commit {revision}", tree.display()))
        })
    };
    let base = match base {
        Some(base) => commit(base)?,
        None if changed_since(tree, &commit("HEAD")?)?.is_empty() => commit("HEAD~1")?,
        None => commit("HEAD")?,
    };
    let files = changed_since(tree, &base)?;
    anyhow::ensure!(!files.is_empty(), Usage(format!("the tree does not differ from {base:.12}")));
    Ok((base, files))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn the_base_is_the_head_only_while_there_are_edits_and_the_index_stays_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let (tree, who) = (folder.path(), ["-c", "user.name=n", "-c", "user.email=n@example.org"]);
        git(tree, &["init", "-q"]).unwrap();
        for file in ["a.c", "b c.c"] {
            fs::write(tree.join(file), "1").unwrap();
            git(tree, &["add", "."]).unwrap();
            git(tree, &[&who[..], &["commit", "-qm", file]].concat()).unwrap();
        }
        let index = fs::read(tree.join(".git/index")).unwrap();
        fs::File::options()
            .write(true)
            .open(tree.join("a.c"))
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
        assert_eq!(patch_of(tree, None).unwrap().1, ["b c.c"]);
        fs::write(tree.join("a.c"), "2").unwrap();
        assert_eq!(patch_of(tree, None).unwrap().1, ["a.c"]);
        assert_eq!(patch_of(tree, Some("HEAD~1")).unwrap().1, ["a.c", "b c.c"]);
        assert!(patch_of(tree, Some("--all")).unwrap_err().is::<Usage>());
        assert_eq!(fs::read(tree.join(".git/index")).unwrap(), index);
    }
}
