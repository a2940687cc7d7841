//! The kernel's paths that an overflow is moved across.

use harness::prelude::*;

/// What the kernel is doing when the overflow comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// It enables another event, and so every counter anew.
    Enable,
    /// It disables the event.
    Disable,
    /// It gives the event its period again.
    Period,
    /// It allows the event one more overflow.
    Refresh,
    /// It reads the event.
    Read,
    /// It closes the event.
    Close,
    /// It opens one more member of the event's group.
    Attach,
    /// It closes that member.
    Detach,
    /// It maps a ring for a sibling that overflows at the same time.
    Mmap,
    /// It unmaps that ring.
    Munmap,
    /// It makes a child, which exits at once.
    Fork,
    /// The event's task calls `execve`.
    Exec,
    /// It exits.
    Exit,
    /// It switches to a task that has no events, and back.
    Switch,
    /// It switches to a thread that has inherited the events, and so swaps their contexts.
    Swap,
    /// It rotates events that outnumber the counters.
    Rotation,
    /// It enters a KVM guest, and leaves it.
    Guest,
}

impl Path {
    /// Whether a child takes it, while the row watches.
    pub fn is_a_childs(self) -> bool {
        matches!(self, Self::Exec | Self::Exit)
    }

    /// Whether the event is gone after it.
    pub fn ends_the_event(self) -> bool {
        self.is_a_childs() || self == Self::Close
    }

    /// Whether it takes the event off its counter. An overflow whose interrupt has not come by
    /// then may get no sample.
    pub fn stops_the_counter(self) -> bool {
        !matches!(self, Self::Read | Self::Refresh | Self::Mmap | Self::Munmap)
    }
}

/// An overflow is not lost if the PMU is stopped and started before its interrupt is taken.
pub fn keeps_pending_overflows(host: &Host) -> Gate {
    without_qemu_arm_erratum(host, "does not raise a pending interrupt when PMCR_EL0.E is set")
}

/// The machine has what the path needs.
pub fn has_path(host: &Host, path: Path) -> Gate {
    match path {
        Path::Exec | Path::Fork | Path::Exit => procfs(host),
        Path::Rotation => {
            without_qemu_power_erratum(host, "cannot count the kernel alone")?;
            keeps_pending_overflows(host)
        }
        Path::Guest => {
            require(host.cpu.has_flag("svm"), "the processor has no SVM", use_the_lab("zen4-kvm"))?;
            kvm_device(host, "modprobe kvm-amd", "zen4-kvm")
        }
        _ => Ok(()),
    }
}
