//! Draws faults, each from a line of its own.

use crate::c::faults::Fault;
use std::collections::BTreeMap;

/// Up to `count` faults, in an order that depends on the seed alone. Each line that can have a
/// fault is as likely as any other, and so is each of a line's faults.
pub fn draw(faults: Vec<Fault>, seed: u64, count: usize) -> Vec<Fault> {
    let mut by_line = BTreeMap::<(String, usize), Vec<Fault>>::new();
    for fault in faults {
        by_line.entry((fault.probe.file.clone(), fault.line)).or_default().push(fault);
    }
    let (mut lines, mut random) =
        (Vec::from_iter(by_line.into_values()), fastrand::Rng::with_seed(seed));
    random.shuffle(&mut lines);
    lines.into_iter().take(count).filter_map(|own| random.choice(own)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::c::faults::faults_in;

    fn lines(seed: u64, count: usize) -> Vec<usize> {
        let faults =
            faults_in("f.c", "void f(void) {\ng();\ng(1, 2, 3, 4, 5, 6, 7, 8);\ng();\n}").unwrap();
        draw(faults, seed, count).iter().map(|fault| fault.line).collect()
    }

    #[test]
    fn a_larger_sample_begins_with_the_smaller_one() {
        assert_eq!((lines(7, 2), lines(7, 9).len()), (lines(7, 9)[..2].to_vec(), 3));
    }

    #[test]
    fn a_line_with_many_faults_is_no_likelier() {
        let crowded = (0..300).filter(|seed| lines(*seed, 1) == [3]).count();
        assert!((75..125).contains(&crowded), "{crowded}");
    }
}
