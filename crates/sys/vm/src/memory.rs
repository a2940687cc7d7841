//! A virtual machine's RAM.

use crate::call::named;
use event::{Errno, Error};
use kvm_bindings::kvm_userspace_memory_region;
use kvm_ioctls::VmFd;
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryMmap};

/// Gives a machine `bytes` of RAM from address 0. It is never unmapped, since a vCPU may outlive
/// any owner.
pub fn give_memory(vm: &VmFd, bytes: usize) -> event::Result<&'static GuestMemoryMmap> {
    let no_memory = Error { call: "mmap", errno: Errno::ENOMEM };
    let memory =
        GuestMemoryMmap::from_ranges(&[(GuestAddress(0), bytes)]).map_err(|_| no_memory)?;
    let memory: &GuestMemoryMmap = Box::leak(Box::new(memory));
    let start = memory.get_host_address(GuestAddress(0)).map_err(|_| no_memory)?;
    // SAFETY: this is advice about a mapping of our own. Huge pages spare the guest an exit for
    // each page that it touches.
    unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
    let region = kvm_userspace_memory_region {
        memory_size: bytes as u64,
        userspace_addr: start as u64,
        ..Default::default()
    };
    // SAFETY: the mapping lives as long as the process, and is only ever accessed as volatile
    // memory.
    named("KVM_SET_USER_MEMORY_REGION", unsafe { vm.set_user_memory_region(region) })?;
    Ok(memory)
}
