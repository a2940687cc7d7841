//! The part of QEMU's plugin interface, version 7, that the model uses. QEMU and its glib supply
//! the symbols.

use std::ffi::{c_char, c_int, c_uint, c_void};

pub type Ptr = *mut c_void;
pub type VcpuCallback = extern "C" fn(vcpu: c_uint, data: usize);
pub type MemoryCallback = extern "C" fn(vcpu: c_uint, info: u32, address: u64, data: usize);

pub type DisconCallback = extern "C" fn(vcpu: c_uint, kind: c_int, from: u64, to: u64, data: usize);

pub const API_VERSION: c_int = 7;
pub const NO_REGISTERS: c_int = 0;
pub const WRITES_REGISTERS: c_int = 2;
pub const WRITES_REGISTERS_AND_PC: c_int = 3;
pub const IF_AT_LEAST: c_int = 7;
pub const ADD: c_int = 0;
pub const STORE: c_int = 1;
pub const ON_LOADS: c_int = 1;
pub const ON_STORES: c_int = 2;
pub const LOADS_AND_STORES: c_int = 3;
pub const VALUE_U64: c_int = 3;
pub const INTERRUPT: c_int = 1;
pub const EXCEPTION: c_int = 2;

/// One `u64` within each vCPU's entry of a scoreboard.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Slot {
    pub scoreboard: Ptr,
    pub offset: usize,
}

/// The public head of both `GArray` and `GByteArray`.
#[repr(C)]
pub struct GArray {
    pub data: *mut u8,
    pub len: c_uint,
}

#[repr(C)]
pub struct RegisterDescription {
    pub handle: Ptr,
    pub name: *const c_char,
    pub feature: *const c_char,
    pub read_only: bool,
}

#[repr(C)]
pub struct MemoryValue {
    pub kind: c_int,
    pub low: u64,
    pub high: u64,
}

unsafe extern "C" {
    pub fn qemu_plugin_register_atexit_cb(id: u64, callback: extern "C" fn(usize), data: usize);
    pub safe fn qemu_plugin_num_vcpus() -> c_int;
    pub fn qemu_plugin_register_vcpu_init_cb(id: u64, callback: VcpuCallback, data: usize);
    pub fn qemu_plugin_register_vcpu_discon_cb(
        id: u64,
        kinds: c_int,
        callback: DisconCallback,
        data: usize,
    );
    pub fn qemu_plugin_register_vcpu_tb_trans_cb(
        id: u64,
        callback: unsafe extern "C" fn(Ptr, usize),
        data: usize,
    );
    pub fn qemu_plugin_register_vcpu_tb_exec_cond_cb(
        block: Ptr,
        callback: VcpuCallback,
        flags: c_int,
        condition: c_int,
        slot: Slot,
        bound: u64,
        data: usize,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_cond_cb(
        instruction: Ptr,
        callback: VcpuCallback,
        flags: c_int,
        condition: c_int,
        slot: Slot,
        bound: u64,
        data: usize,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_cb(
        instruction: Ptr,
        callback: VcpuCallback,
        flags: c_int,
        data: usize,
    );
    pub fn qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(
        block: Ptr,
        operation: c_int,
        slot: Slot,
        value: u64,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
        instruction: Ptr,
        operation: c_int,
        slot: Slot,
        value: u64,
    );
    pub fn qemu_plugin_register_vcpu_mem_cb(
        instruction: Ptr,
        callback: MemoryCallback,
        flags: c_int,
        which: c_int,
        data: usize,
    );
    pub fn qemu_plugin_register_vcpu_mem_inline_per_vcpu(
        instruction: Ptr,
        which: c_int,
        operation: c_int,
        slot: Slot,
        value: u64,
    );
    pub fn qemu_plugin_register_vcpu_tb_exec_cb(
        block: Ptr,
        callback: VcpuCallback,
        flags: c_int,
        data: usize,
    );
    pub fn qemu_plugin_tb_vaddr(block: Ptr) -> u64;
    pub fn qemu_plugin_tb_n_insns(block: Ptr) -> usize;
    pub fn qemu_plugin_tb_get_insn(block: Ptr, index: usize) -> Ptr;
    pub fn qemu_plugin_insn_data(instruction: Ptr, bytes: *mut u8, len: usize) -> usize;
    pub fn qemu_plugin_insn_vaddr(instruction: Ptr) -> u64;
    pub fn qemu_plugin_mem_is_store(info: u32) -> bool;
    pub fn qemu_plugin_mem_get_value(info: u32) -> MemoryValue;
    pub fn qemu_plugin_translate_vaddr(address: u64, physical: &mut u64) -> bool;
    pub fn qemu_plugin_get_registers() -> *mut GArray;
    pub fn qemu_plugin_read_register(register: Ptr, buffer: *mut GArray) -> bool;
    pub fn qemu_plugin_write_register(register: Ptr, buffer: *mut GArray) -> bool;
    pub fn qemu_plugin_read_memory_vaddr(address: u64, buffer: *mut GArray, len: usize) -> bool;
    pub fn qemu_plugin_write_memory_vaddr(address: u64, buffer: *mut GArray) -> bool;
    pub fn qemu_plugin_read_memory_hwaddr(address: u64, buffer: *mut GArray, len: usize) -> c_int;
    pub fn qemu_plugin_write_memory_hwaddr(address: u64, buffer: *mut GArray) -> c_int;
    pub fn qemu_plugin_set_pc(pc: u64) -> !;
    pub fn qemu_plugin_scoreboard_new(size: usize) -> Ptr;
    pub fn qemu_plugin_scoreboard_find(scoreboard: Ptr, vcpu: c_uint) -> Ptr;

    pub fn dlsym(library: Ptr, name: *const c_char) -> Ptr;

    pub safe fn g_byte_array_new() -> *mut GArray;
    pub fn g_byte_array_set_size(array: *mut GArray, len: c_uint) -> *mut GArray;
}
