//! Turns what a guest's kernel says on its console into records.

use super::pass::Running;
use crate::Loss;
use os::kernel_log::{Kind, Splat, splats};
use report::{Record, Verdict};

/// The failure for a splat that came `when`, which is no row's time.
fn of_the_log(name: &str, when: &str, splat: &Splat) -> Record {
    Record {
        splat: Some(splat.signature()),
        ..Record::of_the_lab(&format!("kernel_log::{name}"), format!("{when}, {splat}"))
    }
}

/// Whether a record is such a failure.
pub fn is_about_the_log(record: &Record) -> bool {
    record.suite() == Record::LAB && record.splat.is_some()
}

/// The defects in `docs/findings.md` that make a kernel warn while it boots, each with the
/// functions that its report names.
const KNOWN_WHILE_BOOTING: [(&str, [&str; 2]); 2] = [
    ("pci-legacy-lockdown", ["internal_create_group", "pci_register_host_bridge"]),
    ("arch-lbr-cleared-late", ["do_clear_cpu_cap", "intel_pmu_arch_lbr_init"]),
];

/// The key of the defect that a splat shows, as long as no release has cured it.
pub fn known_boot_defect(splat: &Splat) -> Option<&'static str> {
    let is_shown = |functions: &[&str; 2]| {
        splat.kind == Kind::Warning && functions.iter().all(|function| splat.mentions(function))
    };
    let (key, _) = KNOWN_WHILE_BOOTING.iter().find(|(_, functions)| is_shown(functions))?;
    catalogue::find(key)?.release.is_none().then_some(key)
}

/// The console of one boot, of which each splat is counted once.
#[derive(Default)]
pub struct Console {
    /// How many splats came before the first job.
    from_boot: usize,
}

impl Console {
    /// A record for each different splat so far, which are those of booting and of loading modules.
    ///
    /// The first that is no known defect has the plain id, and the others add their places to it.
    pub fn at_boot(&mut self, console: &str) -> Vec<Record> {
        let mut all = splats(console);
        self.from_boot = all.len();
        // A kernel that only panics, for want of an init say, has not been seen to do anything
        // wrong.
        all.retain(|splat| splat.kind != Kind::Panic);
        all.sort_by_key(|splat| known_boot_defect(splat).is_some());
        let mut records: Vec<Record> = Vec::new();
        for splat in all {
            let mut record = of_the_log("boot", "while booting", &splat);
            if records.iter().any(|earlier| earlier.splat == record.splat) {
                continue;
            }
            if !records.is_empty() {
                record.id += &format!(
                    "::{}",
                    splat.signature().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
                );
            }
            if let Some(key) = known_boot_defect(&splat) {
                (record.verdict, record.fixes) = (Verdict::Unfixed, vec![key.into()]);
            }
            records.push(record);
        }
        records
    }

    /// The first splat since booting that is in none of `records`.
    pub fn unclaimed(&self, console: &str, records: &[Record]) -> Option<Splat> {
        let is_claimed =
            |splat: &Splat| records.iter().any(|record| record.splat == Some(splat.signature()));
        splats(console).into_iter().skip(self.from_boot).find(|splat| !is_claimed(splat))
    }
}

/// The failure for a splat that came while no row was running.
pub fn outside_rows(splat: &Splat) -> Record {
    of_the_log("probing", "while no row was running", splat)
}

impl Running {
    /// The row's record, now that the guest is lost. `splat` is the kernel's last word.
    pub(super) fn lost(self, loss: &Loss, splat: Option<Splat>) -> Record {
        let failure =
            Record { verdict: Verdict::Fail, off_symptom: !self.row.fixes.is_empty(), ..self.row };
        let silence = loss.hung_for.map(|_| Splat::new(Kind::Hang, loss.to_string()));
        let Some(splat) = splat.or(silence) else {
            return Record { detail: format!("the guest's kernel {loss}"), ..failure };
        };
        let (text, signature) = (splat.to_string(), Some(splat.signature()));
        let Some((_, record)) =
            self.declared.into_iter().find(|(symptom, _)| symptom.is_shown_by(&splat))
        else {
            return Record { detail: text, splat: signature, ..failure };
        };
        let (first_line, trace) = text.split_at(text.find('\n').unwrap_or(text.len()));
        let trace = if record.verdict == Verdict::Fail { trace } else { "" };
        Record {
            detail: format!("{first_line}{}{trace}", record.detail),
            splat: signature,
            ..record
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use os::kernel_log::Symptom;
    use test_case::test_case;

    fn warning(place: &str) -> String {
        format!("[ 1.0] WARNING: CPU: 0 at {place}+0x1/0x2\n[ 1.1] ---[ end trace 0 ]---\n")
    }

    #[test]
    fn each_splat_is_counted_once() {
        let mut console = Console::default();
        assert!(console.at_boot(&warning("boot"))[0].detail.contains("at boot+0x1"));
        let row = Record {
            splat: Some("warning in row".into()),
            ..Record::new("s::row", Verdict::Fail, "")
        };
        let log = warning("boot") + &warning("row");
        assert_eq!(console.unclaimed(&log, std::slice::from_ref(&row)), None);
        assert!(console.unclaimed(&(log + &warning("probe")), &[row]).unwrap().mentions("probe"));
    }

    #[test_case(None, Some("declared") => (Verdict::Unfixed, false))]
    #[test_case(None, Some("other") => (Verdict::Fail, true))]
    #[test_case(Some(100), None => (Verdict::Unfixed, false))]
    #[test_case(None, None => (Verdict::Fail, true))]
    fn a_lost_row(hung_for: Option<u64>, warning_at: Option<&str>) -> (Verdict, bool) {
        let row =
            |verdict| Record { fixes: vec!["key".into()], ..Record::new("s::row", verdict, "") };
        let declared = [Symptom::Warning("declared".into()), Symptom::Hang]
            .map(|symptom| (symptom, row(Verdict::Unfixed)));
        let running = Running { row: row(Verdict::Fail), declared: declared.into() };
        let loss = Loss {
            hung_for: hung_for.map(std::time::Duration::from_secs),
            excerpt: String::new(),
            cause: None,
        };
        let record =
            running.lost(&loss, warning_at.and_then(|place| splats(&warning(place)).pop()));
        (record.verdict, record.off_symptom)
    }

    #[test]
    fn each_different_splat_while_booting_has_a_record() {
        let records = Console::default().at_boot(&["a", "b", "a"].map(warning).concat());
        let ids: Vec<&str> = records.iter().map(|record| record.id.as_str()).collect();
        assert_eq!(ids, ["lab::kernel_log::boot", "lab::kernel_log::boot::warning_in_b"]);
    }

    #[test]
    fn a_known_warning_while_booting_is_unfixed_and_hides_no_other() {
        let known = warning("internal_create_group pci_register_host_bridge");
        let verdict = |console: &str| Console::default().at_boot(console)[0].verdict;
        assert_eq!(
            [verdict(&known), verdict(&(known.clone() + &warning("other")))],
            [Verdict::Unfixed, Verdict::Fail]
        );
    }
}
