//! What a reproducer includes. It must build with the headers of Linux 5.10, so it defines newer
//! names itself.

use harness::prelude::{branch, flag, format, sample, software};

const HEADERS: [&str; 18] = [
    "errno.h",
    "fcntl.h",
    "linux/hw_breakpoint.h",
    "linux/perf_event.h",
    "poll.h",
    "pthread.h",
    "sched.h",
    "signal.h",
    "stdio.h",
    "stdlib.h",
    "string.h",
    "sys/ioctl.h",
    "sys/mman.h",
    "sys/prctl.h",
    "sys/stat.h",
    "sys/syscall.h",
    "time.h",
    "unistd.h",
];
const NEWER_NAMES: [(&str, u64); 7] = [
    ("PERF_COUNT_SW_CGROUP_SWITCHES", software::CGROUP_SWITCHES),
    ("PERF_FORMAT_LOST", format::LOST),
    ("PERF_SAMPLE_BRANCH_COUNTERS", branch::COUNTERS),
    ("PERF_SAMPLE_BRANCH_PRIV_SAVE", branch::PRIV_SAVE),
    ("PERF_SAMPLE_CODE_PAGE_SIZE", sample::CODE_PAGE_SIZE),
    ("PERF_SAMPLE_DATA_PAGE_SIZE", sample::DATA_PAGE_SIZE),
    ("PERF_SAMPLE_WEIGHT_STRUCT", sample::WEIGHT_STRUCT),
];
const NEWER_FLAGS: [(&str, u64); 6] = [
    ("build_id", flag::BUILD_ID),
    ("inherit_thread", flag::INHERIT_THREAD),
    ("remove_on_exec", flag::REMOVE_ON_EXEC),
    ("sigtrap", flag::SIGTRAP),
    ("defer_callchain", flag::DEFER_CALLCHAIN),
    ("defer_output", flag::DEFER_OUTPUT),
];

/// The lines that come before any code.
pub fn preamble(main: &str) -> String {
    let includes = HEADERS.map(|header| format!("#include <{header}>\n")).concat();
    let used = NEWER_NAMES.iter().filter(|(name, _)| main.contains(name));
    let definitions: String =
        used.map(|(name, value)| format!("#define {name} {value:#x}\n")).collect();
    format!("#define _GNU_SOURCE\n{includes}{definitions}")
}

/// For a flag that older headers lack, the statement that sets it in `attr`. The flags follow
/// `read_format`.
pub fn set_newer_flag(attr: &str, name: &str) -> Option<String> {
    let (_, bit) = NEWER_FLAGS.iter().find(|(newer, _)| *newer == name)?;
    let bit = if cfg!(target_endian = "big") { bit.reverse_bits() } else { *bit };
    Some(format!("\t((__u64 *)&{attr})[5] |= 1ULL << {}; /* {name} */\n", bit.trailing_zeros()))
}
