//! Gives up privileges. None of it can be undone, so call it in a case's own process.

use crate::trace;
use capctl::{Cap, CapSet, CapState};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::unistd::{Gid, Uid, getuid, setgroups, setresgid, setresuid};
use std::io;

/// The set of just `CAP_SYS_ADMIN`.
pub const CAP_SYS_ADMIN: u64 = 1 << 21;
/// The set of just `CAP_PERFMON`.
pub const CAP_PERFMON: u64 = 1 << 38;
/// What root needs in order to become another user: `CAP_SETGID` and `CAP_SETUID`.
pub const CAP_SET_IDS: u64 = 1 << 6 | 1 << 7;

/// Keeps only `capabilities`. Root also becomes the user `nobody`.
pub fn drop_to(capabilities: u64) -> io::Result<()> {
    const NOBODY: u32 = 65_534;
    trace::step(|| (trace::Action::Drop { capabilities }, trace::Seen::Nothing));
    if getuid().is_root() {
        let (uid, gid, death_signal) =
            (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY), prctl::get_pdeathsig()?);
        prctl::set_keepcaps(true)?;
        setgroups(&[])?;
        setresgid(gid, gid, gid)?;
        setresuid(uid, uid, uid)?;
        // Changing the user resets both of these.
        prctl::set_dumpable(true)?;
        prctl::set_pdeathsig(death_signal)?;
    }
    let kept: CapSet = Cap::iter().filter(|cap| capabilities >> *cap as u8 & 1 == 1).collect();
    Ok(CapState { effective: kept, permitted: kept, inheritable: CapSet::empty() }.set_current()?)
}

/// Whether a seccomp filter watches this thread.
pub fn is_filtered() -> bool {
    // SAFETY: the option takes no argument.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) > 0 }
}

/// Installs a seccomp filter that answers `perf_event_open` with `errno`, as container runtimes do.
pub fn deny_perf_event_open(errno: Errno) -> io::Result<()> {
    filter_system_call(libc::SYS_perf_event_open, libc::SECCOMP_RET_ERRNO | errno as u32)
}

/// Installs a seccomp filter that meets one system call with `action`, one of the `SECCOMP_RET_*`
/// values.
pub fn filter_system_call(number: libc::c_long, action: u32) -> io::Result<()> {
    const CALL_NUMBER_OFFSET: u32 = 0;
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, CALL_NUMBER_OFFSET, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, number as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, action, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    prctl::set_no_new_privs()?;
    // SAFETY: the program and its steps outlive the call, which copies them.
    Errno::result(unsafe {
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program)
    })?;
    Ok(())
}
