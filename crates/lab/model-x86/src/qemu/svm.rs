//! Whether a virtual machine is running. QEMU runs it, and has no hook for its exit.
//!
//! An exit clears the global interrupt flag, though, so the host's block after `vmrun` is always
//! the next to run.

use super::guest::{self, CR3, RAX};
use super::vmcb::{Diverted, SVM_EXIT_INTR, Vmcb};
use std::cell::Cell;

/// A `vmrun` that has not returned.
#[derive(Clone, Copy)]
pub struct Vmrun {
    pub address: u64,
    pub vmcb: Vmcb,
    host_cr3: u64,
    diverted: Option<Diverted>,
}

thread_local! {
    /// Translation is not told which vCPU it is for, so a machine with virtual machines has only
    /// one.
    static RUNNING: Cell<Option<Vmrun>> = const { Cell::new(None) };
    /// How many entries in a row have ended before their diverted interrupt was taken.
    static FUTILE_ENTRIES: Cell<u32> = const { Cell::new(0) };
}

/// With a second event waiting, KVM sends itself an IPI to get an exit straight after the
/// injection. That IPI comes before a virtual interrupt, every time. So after this many tries QEMU
/// is left to inject, and the exit keeps it from doing so twice.
const MOST_FUTILE_ENTRIES: u32 = 3;

/// Whose code a block is. QEMU never shares a block between host and guest, so this is settled at
/// translation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Host,
    /// The host's, straight after `vmrun`.
    HostAfterExit,
    Guest,
}

pub fn owner_of(block: u64) -> Owner {
    const VMRUN_LENGTH: u64 = 3;
    match RUNNING.get() {
        None => Owner::Host,
        Some(vmrun)
            if block == vmrun.address + VMRUN_LENGTH && guest::get(CR3) == vmrun.host_cr3 =>
        {
            Owner::HostAfterExit
        }
        Some(_) => Owner::Guest,
    }
}

pub fn running() -> Option<Vmrun> {
    RUNNING.get()
}

/// The address must come from translation, since RIP is stale within a block.
pub fn begin(address: u64) {
    let vmcb = Vmcb(guest::get(RAX));
    let diverted =
        if FUTILE_ENTRIES.get() < MOST_FUTILE_ENTRIES { vmcb.divert_injection() } else { None };
    RUNNING.set(Some(Vmrun { address, vmcb, host_cr3: guest::get(CR3), diverted }));
}

pub fn end() {
    let Some(Vmrun { vmcb, diverted, .. }) = RUNNING.take() else { return };
    vmcb.forget_delivered_event();
    let was_futile =
        diverted.is_some_and(|diverted| !vmcb.undo(diverted)) && vmcb.exit_code() == SVM_EXIT_INTR;
    FUTILE_ENTRIES.set(if was_futile { FUTILE_ENTRIES.get() + 1 } else { 0 });
}
