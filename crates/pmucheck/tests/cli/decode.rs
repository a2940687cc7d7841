//! `decode`.

use crate::program::pmucheck;
use rstest::rstest;

/// What follows `name` on its line.
fn value(arguments: &[&str], name: &str) -> String {
    let output = pmucheck(&[&["decode"], arguments].concat()).exits(0).stdout;
    let mut lines = output.lines().map(|line| line.split_whitespace());
    lines
        .find_map(|mut words| {
            (words.next() == Some(name)).then(|| words.next().unwrap().to_owned())
        })
        .unwrap()
}

#[rstest]
fn every_spelling_is_the_same_code(
    #[values("0x1001e", "0X1001E", "1001e", "1001E", "r1001e")] code: &str,
) {
    assert_eq!(value(&[code, "--cpu", "power10"], "MMCR1"), "0x000000001e000000");
}

#[rstest]
#[case("0x21c040", "power9", "pmc", "0x1")]
#[case("0x21c040", "power9", "MMCR1", "0xc000800040000000")]
#[case("0x010000046080", "power10", "MMCR2", "0x0000000000000008")]
#[case("0x1340000001c040", "power11", "MMCR3", "0x0134000000000000")]
#[case("0x800000000001001e", "power10", "ebb", "0x1")]
#[case("0x1001e", "power10", "l2l3_sel", "0x0")]
#[case("0x1001e", "power9", "l2l3_sel", "absent")]
#[case("0x1001e", "power9", "MMCR3", "absent")]
fn fields_and_registers(
    #[case] code: &str,
    #[case] cpu: &str,
    #[case] name: &str,
    #[case] expected: &str,
) {
    assert_eq!(value(&[code, "--cpu", cpu], name), expected);
}

#[rstest]
fn config1_holds_the_threshold_from_power10_on(#[values("1000", "0x3E8")] config1: &str) {
    assert_eq!(
        value(&["0x35340401e0", "--cpu", "power10", "--config1", config1], "thresh_cmp"),
        "0x3e8"
    );
}

#[rstest]
#[case("cycles --cpu power10", "not a hexadecimal event code")]
#[case("0x10000000000000000 --cpu power10", "at most 64 bits")]
#[case("0x7001e --cpu power10", "pmc 7 is out of range")]
#[case("0x14242 --cpu power9", "bits 0x200 are reserved")]
#[case("0x1001e --cpu power10 --config1 0x40000", "config1 is out of range")]
#[case("0x1001e --cpu power9 --config1 1", "config1 is out of range")]
#[case("0x1001e --cpu power8", "power9, power10, power11")]
fn bad_input_is_explained_and_given_no_registers(
    #[case] arguments: &str,
    #[case] explanation: &str,
) {
    let arguments: Vec<&str> = ["decode"].into_iter().chain(arguments.split(' ')).collect();
    assert!(!pmucheck(&arguments).refuses(explanation).stdout.contains("MMCR1"));
}
