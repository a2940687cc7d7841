//! Holds the period tables against the documented rules. It needs no hardware.

use harness::Case;
use ibs as _;

const REFUSED: &str = "Refused(EINVAL)";
const DEFAULT_RATE_LIMIT: u64 = 100_000;

/// What the rules say of `value` in `table`, on op or on fetch.
fn rule(table: &str, is_op: bool, value: u64) -> Option<String> {
    let (minimum, count_bits) = if is_op { (0x90, 0x7f0_ffff) } else { (0x10, 0xffff) };
    let unless_refused =
        |valid: bool, outcome: String| if valid { outcome } else { REFUSED.into() };
    let samples = |period: u64| unless_refused(period >= minimum, format!("Samples({period:#x})"));
    Some(match table {
        "config" => unless_refused(
            value & !count_bits == 0,
            samples((value & 0xffff) << 4 | value & !0xffff),
        ),
        "period" => samples(value & !0xf),
        "freq" => unless_refused(
            (1..=DEFAULT_RATE_LIMIT).contains(&value),
            format!("AtLeast({minimum:#x})"),
        ),
        "ioctl_period" => unless_refused(value >= minimum && value % 16 == 0, "Accepted".into()),
        "ioctl_freq" => unless_refused(value != 0, "Accepted".into()),
        "freq_in_config" => REFUSED.into(),
        "l3missonly" => format!("AtLeast({minimum:#x})"),
        _ => return None,
    })
}

fn period_rows() -> Vec<(Case, String)> {
    let with_rule = |case: Case| {
        let (table, row) = case.id.strip_prefix("ibs::")?.split_once("::")?;
        let value =
            row.split_once("_0x").map_or(Some(0), |(_, hex)| u64::from_str_radix(hex, 16).ok())?;
        rule(table, row.starts_with("op"), value).map(|expected| (case, expected))
    };
    harness::cases(host::current()).into_iter().filter_map(with_rule).collect()
}

#[test]
fn every_period_row_expects_what_the_rules_say() {
    let rows = period_rows();
    assert!(rows.len() >= 140, "only {} rows were recognised", rows.len());
    for (case, expected) in rows {
        assert_eq!(case.expected(), expected, "{}", case.id);
    }
}

#[test]
fn every_period_fix_has_rows() {
    let rows = period_rows();
    for fix in [
        "ibs-op-maxcnt-ext",
        "ibs-min-period",
        "ibs-check-period",
        "ibs-freq-in-config",
        "ibs-ceil-period",
    ] {
        assert!(rows.iter().any(|(case, _)| case.fixes().contains(&fix)), "{fix}");
    }
}
