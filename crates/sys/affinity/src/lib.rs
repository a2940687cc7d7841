//! The CPUs that a thread may run on, on machines of any size.

#![allow(unsafe_code)]

use nix::errno::Errno;
use std::io;

/// Twice the largest `NR_CPUS` of any architecture. The C library's set stops at 1,024.
const MAX_CPUS: usize = 16_384;
const WORD_BITS: usize = libc::c_ulong::BITS as usize;

type Mask = [libc::c_ulong; MAX_CPUS / WORD_BITS];

/// The CPUs that are online and that the calling thread is allowed on, in ascending order.
pub fn allowed() -> io::Result<Vec<usize>> {
    let mut mask: Mask = [0; MAX_CPUS / WORD_BITS];
    // SAFETY: the kernel writes no more than the given number of bytes.
    Errno::result(unsafe {
        libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast())
    })?;
    let words = mask.into_iter().enumerate().filter(|(_, word)| *word != 0);
    let cpus = words.flat_map(|(n, word)| {
        (0..WORD_BITS).filter(move |bit| word >> bit & 1 == 1).map(move |bit| n * WORD_BITS + bit)
    });
    Ok(cpus.collect())
}

/// Moves the calling thread to `cpu` and keeps it there. Children inherit this.
pub fn pin_to(cpu: usize) -> io::Result<()> {
    os::trace::step(|| (os::trace::Action::Move { cpu: cpu as u16 }, os::trace::Seen::Nothing));
    keep_to(&[cpu])
}

/// Does `work` on `cpu`, and then lets the calling thread run where it could before.
pub fn visit<T>(cpu: usize, work: impl FnOnce() -> T) -> io::Result<T> {
    let before = allowed()?;
    pin_to(cpu)?;
    let result = work();
    keep_to(&before)?;
    Ok(result)
}

/// Keeps the calling thread on these CPUs. Children inherit this.
pub fn keep_to(cpus: &[usize]) -> io::Result<()> {
    let mut mask: Mask = [0; MAX_CPUS / WORD_BITS];
    for cpu in cpus {
        *mask.get_mut(cpu / WORD_BITS).ok_or(Errno::EINVAL)? |= 1 << (cpu % WORD_BITS);
    }
    // SAFETY: the kernel reads no more than the given number of bytes.
    Errno::result(unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), mask.as_ptr().cast()) })?;
    Ok(())
}

/// Keeps the calling thread on the CPU where it is now, and names that CPU.
pub fn pin() -> io::Result<usize> {
    let cpu = nix::sched::sched_getcpu()?;
    pin_to(cpu)?;
    Ok(cpu)
}

/// Parses the kernel's list format, such as `0-3,8`.
pub fn parse_list(list: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for item in list.trim().split(',').filter(|item| !item.is_empty()) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        if last >= MAX_CPUS
            || first > last
            || cpus.last().is_some_and(|previous| *previous >= first)
        {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use test_case::test_case;

    #[test_case("0,8,16\n" => Some(vec![0, 8, 16]))]
    #[test_case("4094-4095" => Some(vec![4094, 4095]))]
    #[test_case("\n" => Some(vec![]); "empty")]
    #[test_case("3-1" => None)]
    #[test_case("0-99999999999" => None)]
    fn lists(list: &str) -> Option<Vec<usize>> {
        parse_list(list)
    }

    proptest! {
        #[test]
        fn any_list_that_parses_ascends(list in "[0-9,-]{0,12}") {
            prop_assert!(parse_list(&list).unwrap_or_default().is_sorted_by(|a, b| a < b));
        }
    }

    #[test]
    fn pinning_leaves_one_cpu() {
        let cpu = *allowed().unwrap().last().unwrap();
        pin_to(cpu).unwrap();
        assert_eq!((allowed().unwrap(), pin().unwrap()), (vec![cpu], cpu));
    }
}
