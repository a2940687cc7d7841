//! What stands between this process and the kernel's perf code, as far as trying can tell.

use event::Open;
use event::abi::{flag, software};
use event::{Attr, Errno, Target};
use nix::sys::signal::Signal;
use os::process;
use os::process::{Child, Ending};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::time::Duration;

/// A capture keeps these among its probes. Those of release 0.1.0 have none of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sandbox {
    /// Whether there is a seccomp filter.
    pub is_filtered: Option<bool>,
    /// The filter kills whoever calls `perf_event_open`.
    pub filter_kills: bool,
    /// The errno of a call with unknown flags. The kernel gives EINVAL before it asks any security
    /// module.
    pub malformed_call: Option<i32>,
    /// A process with `CAP_SYS_RAWIO` got EPERM from `/dev/mem`, as under lockdown.
    pub raw_io_refused: bool,
}

fn malformed_call() -> Option<Errno> {
    const UNKNOWN_FLAG: u64 = 1 << 30;
    let dummy = Attr::software(software::DUMMY).with(flag::DISABLED | flag::EXCLUDE_KERNEL);
    dummy.open_with(Target::SELF, -1, UNKNOWN_FLAG).err().map(|error| error.errno)
}

fn kills_a_child() -> bool {
    let child = Child::fork(Duration::from_secs(10), |_| {
        process::inherited::forbid_core_dumps();
        i32::from(malformed_call().is_none())
    });
    child.is_ok_and(|mut child| matches!(child.finish(), Ok(Ending::Killed(Signal::SIGSYS))))
}

impl Sandbox {
    pub fn probe() -> Self {
        let is_filtered = process::privilege::is_filtered();
        let filter_kills = is_filtered && kills_a_child();
        let errno = if filter_kills { None } else { malformed_call() };
        Self {
            is_filtered: Some(is_filtered),
            filter_kills,
            malformed_call: errno.map(|errno| errno as i32),
            raw_io_refused: false,
        }
    }

    /// Lockdown logs each refusal, so this is for when securityfs cannot tell.
    pub fn probe_raw_io(&mut self) {
        self.raw_io_refused = File::open("/dev/mem")
            .is_err_and(|error| error.raw_os_error() == Some(Errno::EPERM as i32));
    }
}
