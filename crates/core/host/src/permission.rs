//! Who may open events here, and who refuses.

use crate::{Access, Gate, Host, Remedy, Unmet, path};
use event::Errno;
use os::process::privilege::{CAP_PERFMON, CAP_SYS_ADMIN};
use report::Lack;

/// Above this level, Debian's and Ubuntu's kernels accept `CAP_SYS_ADMIN` only.
const HIGHEST_UPSTREAM_LEVEL: i32 = 2;

impl Host {
    /// `kernel.perf_event_paranoid` as it is now.
    pub fn paranoid(&self) -> Option<i32> {
        self.read(path::PARANOID)?.parse().ok()
    }

    fn status(&self, key: &str) -> Option<String> {
        let status = self.read(path::STATUS)?;
        status
            .lines()
            .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
    }

    /// The effective capabilities of this process.
    pub fn capabilities(&self) -> u64 {
        self.status("CapEff").and_then(|hex| u64::from_str_radix(&hex, 16).ok()).unwrap_or(0)
    }

    /// Whether this process can write `kernel.perf_event_max_sample_rate`. In most containers not
    /// even root can.
    pub fn may_set_sample_rate(&self) -> bool {
        if !self.is_live {
            let is_root =
                self.capabilities() & CAP_SYS_ADMIN != 0 && self.in_user_namespace() != Some(true);
            // Older captures do not have the percentage, and so cannot tell that there is any risk.
            return is_root || self.read(path::CPU_TIME_PERCENT).is_none();
        }
        std::fs::File::options().write(true).open(self.path(path::SAMPLE_RATE)).is_ok()
    }

    /// What stands in for Linux here, if it is something that has no perf events whatever the
    /// hardware.
    pub fn stand_in(&self) -> Option<Unmet> {
        // gVisor has long given this date for every version that it claims to be.
        const GVISORS_BUILD: &str = "#1 SMP Sun Jan 10 15:06:54 PST 2016";
        let is_gvisor =
            self.read(path::BANNERS[0]).is_some_and(|banner| banner.contains(GVISORS_BUILD));
        let name = if is_gvisor || self.release.contains("gvisor") {
            "the gVisor sandbox"
        } else if self.release.ends_with("-Microsoft") {
            "WSL 1"
        } else {
            return None;
        };
        Some(Unmet::new(
            format!("this is {name}, which has no perf events"),
            "run on a real Linux kernel",
        ))
    }

    /// The errno that a capture without probes would have met.
    fn predict(&self, access: Access) -> Option<Errno> {
        let Some(level) = self.paranoid() else { return Some(Errno::ENOSYS) };
        let sufficient = if level > HIGHEST_UPSTREAM_LEVEL {
            CAP_SYS_ADMIN
        } else {
            CAP_SYS_ADMIN | CAP_PERFMON
        };
        (level > access.highest_level() && self.capabilities() & sufficient == 0)
            .then_some(Errno::EACCES)
    }

    /// Whether this process is in a user namespace, where its capabilities do not count for perf
    /// events.
    pub fn in_user_namespace(&self) -> Option<bool> {
        let map = self.read(path::UID_MAP)?;
        Some(!map.split_whitespace().eq(["0", "0", "4294967295"]))
    }

    /// Whether the kernel is locked down, at either level.
    pub fn is_locked_down(&self) -> bool {
        if let Some(modes) = self.read(path::LOCKDOWN) {
            return modes.contains("[integrity]") || modes.contains("[confidentiality]");
        }
        self.probes.sandbox.raw_io_refused
    }

    fn is_filtered(&self) -> bool {
        self.probes
            .sandbox
            .is_filtered
            .unwrap_or_else(|| self.status("Seccomp").is_some_and(|mode| mode != "0"))
    }

    fn refusal(&self, access: Access) -> Option<Errno> {
        let probed = self
            .probes
            .access
            .get(&access)
            .map(|errno| (*errno != 0).then(|| Errno::from_raw(*errno)));
        probed.unwrap_or_else(|| self.predict(access))
    }

    /// A filter that refuses `perf_event_open` also refuses a call that the kernel would find
    /// malformed.
    fn seccomp(&self, errno: Errno) -> Option<Unmet> {
        let reaches_the_kernel = match self.probes.sandbox.malformed_call {
            Some(answer) => answer == Errno::EINVAL as i32,
            // An older capture. A filter cannot read the attributes, so it refuses every access or
            // none.
            None => {
                self.refusal(Access::OwnTask).is_none()
                    || (errno == Errno::EACCES && self.predict(Access::OwnTask).is_some())
            }
        };
        let how = if self.probes.sandbox.filter_kills {
            "it kills the caller".into()
        } else {
            format!("{errno:?}")
        };
        let remedy = "allow perf_event_open in the seccomp profile of the container or the service";
        (self.is_filtered() && !reaches_the_kernel).then(|| {
            Unmet::new(format!("perf_event_open is blocked by a seccomp filter ({how})"), remedy)
        })
    }

    fn paranoia(&self, access: Access, errno: Errno) -> Option<Unmet> {
        let highest = access.highest_level();
        let level = self.paranoid().filter(|level| errno == Errno::EACCES && *level > highest)?;
        let cause = format!("perf_event_paranoid={level} forbids {}", access.description());
        let sysctl = format!("sysctl kernel.perf_event_paranoid={highest}");
        let capability =
            if level > HIGHEST_UPSTREAM_LEVEL { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" };
        let lacks_capability = self.predict(access).is_some();
        let fits_the_level =
            level > HIGHEST_UPSTREAM_LEVEL || self.refusal(Access::OwnTask).is_none();
        let advice = match self.in_user_namespace() {
            Some(true) => format!(
                "{capability} does not count in a user namespace: run outside it, or {sysctl}"
            ),
            unknown if lacks_capability || (unknown.is_none() && fits_the_level) => {
                format!("run with {capability}, or {sysctl}")
            }
            _ => return None,
        };
        Some(Unmet::new(cause, Remedy::new(Lack::Privilege, advice)))
    }

    /// Once filters and the paranoid level are ruled out, only a security module is left to give
    /// EACCES.
    fn security_module(&self, access: Access, errno: Errno) -> Option<Unmet> {
        let reaches_the_kernel = self.probes.sandbox.malformed_call == Some(Errno::EINVAL as i32);
        let is_enforcing = self.read(path::SELINUX_ENFORCE).as_deref() == Some("1");
        let cause =
            format!("a security module forbids {}, and SELinux is enforcing", access.description());
        let remedy = "look for a perf_event denial in the audit log";
        (errno == Errno::EACCES && reaches_the_kernel && is_enforcing && self.paranoid().is_some())
            .then(|| Unmet::new(cause, remedy))
    }

    fn known_refusal(&self, access: Access, errno: Errno) -> Option<Unmet> {
        if let Some(unmet) = self.stand_in() {
            return Some(unmet);
        }
        if errno == Errno::ENOSYS
            && self.paranoid().is_none()
            && (!self.is_filtered() || self.read(path::RELEASE).is_some())
        {
            return Some(Unmet::new(
                "the kernel has no perf events",
                "build it with CONFIG_PERF_EVENTS",
            ));
        }
        self.seccomp(errno)
            .or_else(|| self.paranoia(access, errno))
            .or_else(|| self.security_module(access, errno))
    }

    /// Whether `perf_event_open` refuses `access`, though no filter, setting or security module
    /// accounts for that.
    pub fn refuses_without_cause(&self, access: Access) -> bool {
        let is_policy = |errno| matches!(errno, Errno::EACCES | Errno::EPERM);
        self.refusal(access)
            .is_some_and(|errno| !is_policy(errno) && self.known_refusal(access, errno).is_none())
    }

    /// Whether `perf_event_open` grants `access`, and if not, who refuses.
    pub fn allows(&self, access: Access) -> Gate {
        let Some(errno) = self.refusal(access) else { return Ok(()) };
        Err(self.known_refusal(access, errno).unwrap_or_else(|| {
            Unmet::new(
                format!(
                    "perf_event_open refuses {} ({errno:?}), and pmucheck could not tell why",
                    access.description()
                ),
                "check the security module's policy, and any sandbox",
            )
        }))
    }
}
