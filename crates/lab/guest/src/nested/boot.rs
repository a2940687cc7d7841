//! Loads Linux into a virtual machine, to start at its PVH entry point.

use anyhow::{Context, Result, bail};
use kvm_bindings::{kvm_regs, kvm_segment};
use kvm_ioctls::{VcpuFd, VmFd};
use lab_link::nested::{INITRAMFS, KERNEL};
use linux_loader::configurator::pvh::PvhBootConfigurator;
use linux_loader::configurator::{BootConfigurator, BootParams};
use linux_loader::loader::KernelLoader;
use linux_loader::loader::elf::start_info::{
    hvm_memmap_table_entry, hvm_modlist_entry, hvm_start_info,
};
use linux_loader::loader::elf::{Elf, PvhBootCapability};
use std::fs::{self, File};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

/// Where the guest finds what it is told at boot.
const START_INFO: u64 = 0x6000;
const MODULE_LIST: u64 = 0x6100;
const MEMORY_MAP: u64 = 0x7000;
const COMMAND_LINE: u64 = 0x8000;
/// The hole that a PC has below its second megabyte.
const HOLE_START: u64 = 0x9_f000;
const HOLE_END: u64 = 1 << 20;
const HUGE_PAGE: u64 = 2 << 20;

fn write_start_info(memory: &GuestMemoryMmap, size: u64, command_line: &str) -> Result<()> {
    const XEN_HVM_START_MAGIC_VALUE: u32 = 0x336e_c578;
    const E820_TYPE_RAM: u32 = 1;
    let mut initramfs = File::open(INITRAMFS)?;
    let length = initramfs.metadata()?.len();
    let paddr =
        size.checked_sub(length).context("the initramfs does not fit")? / HUGE_PAGE * HUGE_PAGE;
    memory.read_exact_volatile_from(GuestAddress(paddr), &mut initramfs, length as usize)?;
    memory.write_slice(command_line.as_bytes(), GuestAddress(COMMAND_LINE))?;

    let ram = |addr, end| hvm_memmap_table_entry {
        addr,
        size: end - addr,
        type_: E820_TYPE_RAM,
        reserved: 0,
    };
    let map = [ram(0, HOLE_START), ram(HOLE_END, size)];
    let info = hvm_start_info {
        magic: XEN_HVM_START_MAGIC_VALUE,
        version: 1,
        nr_modules: 1,
        modlist_paddr: MODULE_LIST,
        cmdline_paddr: COMMAND_LINE,
        memmap_paddr: MEMORY_MAP,
        memmap_entries: map.len() as u32,
        ..Default::default()
    };
    let mut parameters = BootParams::new(&info, GuestAddress(START_INFO));
    parameters.set_sections(&map, GuestAddress(MEMORY_MAP));
    memory.write_obj(
        hvm_modlist_entry { paddr, size: length, ..Default::default() },
        GuestAddress(MODULE_LIST),
    )?;
    Ok(PvhBootConfigurator::write_bootparams(&parameters, memory)?)
}

/// A vCPU with all that KVM offers, in 32-bit protected mode without paging, as PVH wants it.
fn cpu_at(vm: &VmFd, entry: GuestAddress) -> Result<VcpuFd> {
    const X86_FEATURE_TSC_DEADLINE_TIMER: u32 = 1 << 24;
    const X86_FEATURE_HYPERVISOR: u32 = 1 << 31;
    const CR0_PE_ET: u64 = 0x11;
    const X86_EFLAGS_FIXED: u64 = 1 << 1;
    let (cpu, mut cpuid) = (vm.create_vcpu(0)?, vm::offered_cpuid()?);
    for features in cpuid.as_mut_slice().iter_mut().filter(|leaf| leaf.function == 1) {
        features.ecx |= X86_FEATURE_HYPERVISOR | X86_FEATURE_TSC_DEADLINE_TIMER;
    }
    cpu.set_cpuid2(&cpuid)?;

    let flat = kvm_segment { limit: u32::MAX, present: 1, s: 1, db: 1, g: 1, ..Default::default() };
    let (code, data) = (
        kvm_segment { selector: 8, type_: 11, ..flat },
        kvm_segment { selector: 16, type_: 3, ..flat },
    );
    let mut special = cpu.get_sregs()?;
    (special.cs, special.ds, special.es, special.ss, special.cr0) =
        (code, data, data, data, CR0_PE_ET);
    cpu.set_sregs(&special)?;
    cpu.set_regs(&kvm_regs {
        rip: entry.0,
        rbx: START_INFO,
        rflags: X86_EFLAGS_FIXED,
        ..Default::default()
    })?;
    Ok(cpu)
}

/// Gives the machine half of the host's memory with the guest's files in it, and a vCPU that is
/// ready to run.
pub fn load(vm: &VmFd, command_line: &str) -> Result<VcpuFd> {
    let size = nix::sys::sysinfo::sysinfo()?.ram_total() / 2 / HUGE_PAGE * HUGE_PAGE;
    let memory = vm::give_memory(vm, size as usize)?;
    let loaded = Elf::load(memory, None, &mut File::open(KERNEL)?, None)?;
    let PvhBootCapability::PvhEntryPresent(entry) = loaded.pvh_boot_cap else {
        bail!("the kernel lacks CONFIG_PVH")
    };
    write_start_info(memory, size, command_line)?;
    [KERNEL, INITRAMFS].into_iter().try_for_each(fs::remove_file)?;
    cpu_at(vm, entry)
}
