//! The commits that a kernel lacks, as commands for git.

use catalogue::{Fix, Kind};
use report::text::one_line;

/// Adds the fixes of what the others would bring with them.
fn with_follow_ups(mut picks: Vec<&Fix>) -> Vec<&Fix> {
    let mut next = 0;
    while let Some(pick) = picks.get(next).copied() {
        for fix in catalogue::all() {
            let mends_it = pick.commit.as_ref().is_some_and(|hash| fix.broken_by.contains(hash));
            if mends_it && !picks.iter().any(|known| known.key == fix.key) {
                picks.push(fix);
            }
        }
        next += 1;
    }
    picks
}

fn section(title: &str, lines: Vec<String>) -> String {
    if lines.is_empty() { String::new() } else { format!("# {title}\n{}\n", lines.join("\n")) }
}

/// A script that picks the `missing` fixes, oldest first. What cannot be picked is in comments.
pub(crate) fn script(missing: Vec<&Fix>) -> String {
    let own = missing.iter().copied().filter(|fix| fix.kind != Kind::Feature).collect();
    let mut fixes = with_follow_ups(own);
    // Within one release candidate, a fix comes after the commit that it mends.
    let mends_another = |fix: &Fix| {
        let mut hashes = missing.iter().filter_map(|other| other.commit.as_ref());
        hashes.any(|hash| fix.broken_by.contains(hash))
    };
    fixes.sort_by_key(|fix| {
        let release = fix.release.map(|it| (it.major, it.minor, it.candidate.unwrap_or(1)));
        (release, mends_another(fix), &fix.key)
    });

    let (mut picks, mut unconfirmed, mut findings) = (Vec::new(), Vec::new(), Vec::new());
    for fix in fixes {
        let (key, subject) = (&fix.key, one_line(&fix.subject));
        let is_missing = missing.iter().any(|other| other.key == *key);
        let remark = if is_missing { "" } else { "; a commit above brings its defect" };
        match (&fix.commit, fix.release.map(|release| release.name())) {
            (Some(hash), Some(release)) => {
                picks.push(format!("git cherry-pick -x {hash} # {subject} ({release}{remark})"));
            }
            (None, Some(release)) => unconfirmed.push(format!("#   {subject} ({release}{remark})")),
            (_, None) => findings.push(format!("#   {key}: {subject}{remark}")),
        }
    }
    if picks.is_empty() {
        picks.push("# There is none that has a hash.".into());
    }
    let sections = [
        section("The missing fixes, oldest first. What they depend on is not listed.", picks),
        section("These are missing too, but their hashes are not confirmed:", unconfirmed),
        section("These defects have no fix yet; `pmucheck explain KEY` tells of each:", findings),
    ];
    Vec::from_iter(sections.into_iter().filter(|text| !text.is_empty())).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script_for(keys: &[&str]) -> String {
        script(keys.iter().map(|key| catalogue::find(key).unwrap()).collect())
    }

    #[test]
    fn fixes_are_picked_oldest_first_with_those_that_mend_them() {
        let text = script_for(&["ibs-min-period", "snr-m2m-umask", "sigtrap", "low-freq-open"]);
        let picks = text.lines().filter_map(|line| line.strip_prefix("git cherry-pick -x "));
        let hashes: Vec<&str> = picks.map(|rest| &rest[..12]).collect();
        assert_eq!(hashes, ["88ec7eedbbd2", "b2fc7b282bf7", "1a97fea9db9e"]);
        assert!(text.contains("\n#   snr-m2m-umask: "), "{text}");
    }

    #[test]
    fn every_line_is_a_pick_or_a_comment() {
        let text = script(catalogue::all().iter().collect());
        let is_sound = |line: &str| line.starts_with('#') || line.starts_with("git cherry-pick");
        assert!(text.lines().filter(|line| !line.is_empty()).all(is_sound));
    }
}
