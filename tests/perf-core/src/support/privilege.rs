//! Asks the kernel as a user with fewer privileges.

use crate::support::rig::*;
use harness::prelude::*;
use os::process::privilege::drop_to;
use os::process::{Child, Ending};

/// No capabilities.
pub const ANYONE: u64 = 0;
/// The strictest level that upstream kernels have.
pub const STRICTEST: i32 = 2;

pub fn paranoid(host: &Host, level: i32) -> Gate {
    let current = host.paranoid().map_or("unknown".into(), |current| current.to_string());
    require(
        host.paranoid() == Some(level) || (disposable(host).is_ok() && root(host).is_ok()),
        format!("the row is for perf_event_paranoid={level}, and here it is {current}"),
        as_root("use `cargo xtask lab`, or run as root with --disposable, to try every level"),
    )
}

pub fn may_keep_only(host: &Host, capabilities: u64) -> Gate {
    if capabilities != ANYONE {
        // Capabilities in a user namespace do not count, and this tells them apart.
        system_wide(host)?;
        let held = host.capabilities() & capabilities == capabilities;
        require(
            held,
            "the row needs a capability that this process lacks",
            as_root("run as root"),
        )?;
    }
    let drops = || {
        let child = Child::fork(TIMEOUT, |_| i32::from(drop_to(capabilities).is_err()));
        child.is_ok_and(|mut child| matches!(child.finish(), Ok(Ending::Exited(0))))
    };
    let remedy =
        "run as an ordinary user, or with CAP_SETUID and CAP_SETGID outside a user namespace";
    require(!host.is_live || drops(), "this process cannot give up its privileges", remedy)
}

/// The answer that `attempt` gets at `level`, in a child that has only `capabilities` and can open
/// a plain event.
pub fn answer_to(
    level: i32,
    capabilities: u64,
    attempt: impl FnOnce() -> Result<Answer>,
) -> Result<Answer> {
    let _level = Setting::new("perf_event_paranoid", level.into())?;
    let mut child = Child::fork(TIMEOUT, |link| {
        let answer = drop_to(capabilities).context("dropping privileges").and_then(|()| {
            dummy().open(Target::SELF).context("the valid twin was refused")?;
            attempt()
        });
        let message = match answer {
            Ok(Accepted) => 0.to_string(),
            Ok(Refused(errno)) if is_short_of_resources(errno) => to_relay(&errno.into()),
            Ok(Refused(errno)) => (errno as i32).to_string(),
            Err(error) => to_relay(&error),
        };
        i32::from(link.send(message.as_bytes()).is_err())
    })?;
    let message = String::from_utf8(child.link.receive()?)?;
    match message.parse() {
        Ok(0) => Ok(Accepted),
        Ok(errno) => Ok(Refused(Errno::from_raw(errno))),
        Err(_) => Err(relayed(message.as_bytes())),
    }
}
