//! What KVM offers, and a virtual machine without its vCPUs.

use crate::call::named;
use crate::memory::give_memory;
use crate::x86::layout;
use anyhow::Result;
use event::{Errno, Error};
use kvm_bindings::{
    CpuId, KVM_CAP_PMU_CAPABILITY, KVM_CAP_SPLIT_IRQCHIP, KVM_MAX_CPUID_ENTRIES,
    KVM_PMU_CAP_DISABLE, KVMIO, kvm_enable_cap, kvm_pmu_event_filter,
};
use kvm_ioctls::{Kvm, VmFd};
use os::trace;
use std::os::fd::AsRawFd;
use std::sync::Arc;

fn open() -> event::Result<Kvm> {
    named("opening /dev/kvm", Kvm::new())
}

/// What `KVM_CHECK_EXTENSION` says of a capability.
pub fn extension(capability: u32) -> event::Result<i32> {
    Ok(open()?.check_extension_raw(capability.into()))
}

/// The CPUID that KVM can give a guest.
pub fn offered_cpuid() -> event::Result<CpuId> {
    named("KVM_GET_SUPPORTED_CPUID", open()?.get_supported_cpuid(KVM_MAX_CPUID_ENTRIES))
}

/// The MSRs that KVM tells a VMM to save and restore.
pub fn saved_msrs() -> event::Result<Vec<u32>> {
    Ok(named("KVM_GET_MSR_INDEX_LIST", open()?.get_msr_index_list())?.as_slice().to_vec())
}

/// A `struct kvm_pmu_event_filter`.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// `KVM_PMU_EVENT_ALLOW` or `KVM_PMU_EVENT_DENY`.
    pub action: u32,
    /// With `KVM_PMU_EVENT_FLAG_MASKED_EVENTS`, the entries have masks.
    pub flags: u32,
    /// The entries.
    pub events: Vec<u64>,
}

impl Filter {
    /// Exactly what is given, valid or not.
    pub fn new(action: u32, flags: u32, events: &[u64]) -> Self {
        Self { action, flags, events: events.into() }
    }

    /// The structure, as the kernel reads it.
    fn words(&self) -> Vec<u64> {
        let action_and_nevents = u64::from(self.action) | (self.events.len() as u64) << 32;
        let fixed_counter_bitmap_and_flags = u64::from(self.flags) << 32;
        [&[action_and_nevents, fixed_counter_bitmap_and_flags, 0, 0], &self.events[..]].concat()
    }
}

/// A virtual machine. Its clones are the same machine.
#[derive(Clone, Debug)]
pub struct Vm {
    pub(crate) fd: Arc<VmFd>,
}

impl Vm {
    /// A machine with its code in memory, and with local APICs in the kernel, without which it
    /// would get no PMI.
    pub fn new() -> Result<Self> {
        let vm = Self { fd: Arc::new(named("KVM_CREATE_VM", open()?.create_vm())?) };
        trace::other(|| "KVM_CREATE_VM".into());
        layout::fill(give_memory(&vm.fd, layout::SIZE)?)?;
        vm.enable(KVM_CAP_SPLIT_IRQCHIP, 0)?;
        Ok(vm)
    }

    /// `KVM_ENABLE_CAP`, with one argument.
    pub fn enable(&self, cap: u32, argument: u64) -> event::Result<()> {
        let request = kvm_enable_cap { cap, args: [argument, 0, 0, 0], ..Default::default() };
        let result = named("KVM_ENABLE_CAP", self.fd.enable_cap(&request));
        trace::other(|| format!("KVM_ENABLE_CAP({cap}, {argument:#x}): {result:?}"));
        result
    }

    /// Takes the PMU away from the vCPUs that are still to be made.
    pub fn disable_pmu(&self) -> event::Result<()> {
        self.enable(KVM_CAP_PMU_CAPABILITY, KVM_PMU_CAP_DISABLE.into())
    }

    /// `KVM_SET_PMU_EVENT_FILTER`.
    pub fn set_filter(&self, filter: &Filter) -> event::Result<()> {
        let request = nix::request_code_write!(KVMIO, 0xb2, size_of::<kvm_pmu_event_filter>());
        let words = filter.words();
        // SAFETY: the kernel only reads the structure, which has as many entries as it says.
        let status = unsafe { libc::ioctl(self.fd.as_raw_fd(), request, words.as_ptr()) };
        let result = Errno::result(status)
            .map(drop)
            .map_err(|errno| Error { call: "KVM_SET_PMU_EVENT_FILTER", errno });
        trace::other(|| format!("KVM_SET_PMU_EVENT_FILTER({filter:x?}): {result:?}"));
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::mem::offset_of;

    #[test]
    fn a_filter_is_laid_out_as_the_kernel_has_it() {
        let bytes: Vec<u8> = Filter::new(1, 2, &[7, 8, 9])
            .words()
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect();
        let fields = [
            offset_of!(kvm_pmu_event_filter, action),
            offset_of!(kvm_pmu_event_filter, flags),
            offset_of!(kvm_pmu_event_filter, nevents),
            offset_of!(kvm_pmu_event_filter, events),
        ];
        assert_eq!(fields.map(|offset| bytes[offset]), [1, 2, 3, 7]);
    }
}
