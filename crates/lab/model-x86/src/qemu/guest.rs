//! The registers and memory of the vCPU whose callback is running.

use super::ffi::*;
use std::ffi::{CStr, c_uint};
use std::sync::OnceLock;

/// The general registers in the order of their encoding, then the others that the plugin reads.
const NAMES: &str = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15 rip cs cr4 cr3 \
                     eflags xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 \
                     xmm13 xmm14 xmm15";
pub const RAX: usize = 0;
pub const RCX: usize = 1;
pub const RDX: usize = 2;
pub const RBX: usize = 3;
pub const RSP: usize = 4;
pub const RIP: usize = 16;
const CS: usize = 17;
pub const CR4: usize = 18;
pub const CR3: usize = 19;
pub const EFLAGS: usize = 20;
const XMM0: usize = 21;

/// QEMU's handles for [`NAMES`], which are the same on every vCPU.
static HANDLES: OnceLock<Vec<usize>> = OnceLock::new();

thread_local! {
    static BUFFER: *mut GArray = g_byte_array_new();
}

/// Looks up the registers. QEMU allows that once a vCPU has started.
pub fn learn_registers() {
    learn(NAMES);
}

/// The same for the registers with these names, which are then known by their places among them.
pub fn learn(names: &str) {
    HANDLES.get_or_init(|| {
        // SAFETY: this runs in the callback for a vCPU's start.
        let list = unsafe { qemu_plugin_get_registers() };
        // SAFETY: QEMU returns an array of that many descriptions, which is never freed.
        let all = unsafe {
            std::slice::from_raw_parts(
                (*list).data.cast::<RegisterDescription>(),
                (*list).len as usize,
            )
        };
        // SAFETY: each name is a C string.
        let name_of = |register: &RegisterDescription| unsafe { CStr::from_ptr(register.name) };
        let find = |name| all.iter().find(|register| name_of(register).to_str() == Ok(name));
        names
            .split(' ')
            .map(|name| {
                find(name).expect("the guest has its architecture's registers").handle as usize
            })
            .collect()
    });
}

fn handle(register: usize) -> Ptr {
    HANDLES.get().expect("a vCPU has started")[register] as Ptr
}

/// This thread's buffer, holding `bytes`.
fn filled(bytes: &[u8]) -> *mut GArray {
    // SAFETY: the array is this thread's own, and is resized to hold the bytes.
    BUFFER.with(|buffer| unsafe {
        (*g_byte_array_set_size(*buffer, bytes.len() as c_uint))
            .data
            .copy_from(bytes.as_ptr(), bytes.len());
        *buffer
    })
}

/// The first sixteen bytes that `fill` puts into an empty buffer, if it succeeds.
fn fetched_wide(fill: impl FnOnce(*mut GArray) -> bool) -> Option<u128> {
    let (buffer, mut bytes) = (filled(&[]), [0; 16]);
    fill(buffer).then(|| {
        // SAFETY: no more is copied than either side holds.
        unsafe {
            (*buffer).data.copy_to(bytes.as_mut_ptr(), bytes.len().min((*buffer).len as usize))
        };
        u128::from_le_bytes(bytes)
    })
}

fn fetched(fill: impl FnOnce(*mut GArray) -> bool) -> Option<u64> {
    fetched_wide(fill).map(|value| value as u64)
}

fn get_wide(register: usize) -> u128 {
    // SAFETY: the handle and the buffer are valid.
    fetched_wide(|buffer| unsafe { qemu_plugin_read_register(handle(register), buffer) })
        .expect("the callback may read registers")
}

pub fn get(register: usize) -> u64 {
    get_wide(register) as u64
}

pub fn xmm(number: usize) -> u128 {
    get_wide(XMM0 + number)
}

pub fn set(register: usize, value: u64) {
    // SAFETY: the handle and the buffer are valid.
    assert!(unsafe { qemu_plugin_write_register(handle(register), filled(&value.to_le_bytes())) });
}

pub fn edx_eax() -> u64 {
    get(RDX) << 32 | get(RAX) & u64::from(u32::MAX)
}

pub fn set_edx_eax(value: u64) {
    set(RAX, value & u64::from(u32::MAX));
    set(RDX, value >> 32);
}

pub fn in_user_mode() -> bool {
    get(CS) & 3 == 3
}

pub fn physical(address: u64) -> Option<u64> {
    let mut physical = 0;
    // SAFETY: this runs in a callback of a vCPU, and QEMU checks the address.
    unsafe { qemu_plugin_translate_vaddr(address, &mut physical) }.then_some(physical)
}

pub fn load(address: u64) -> Option<u64> {
    // SAFETY: the buffer is valid, and QEMU checks the address.
    fetched(|buffer| unsafe { qemu_plugin_read_memory_vaddr(address, buffer, 8) })
}

pub fn store(address: u64, value: u64) {
    // SAFETY: the buffer is valid, and QEMU checks the address.
    unsafe { qemu_plugin_write_memory_vaddr(address, filled(&value.to_le_bytes())) };
}

pub fn load_physical(address: u64) -> Option<u64> {
    // SAFETY: the buffer is valid, and QEMU checks the address.
    fetched(|buffer| unsafe { qemu_plugin_read_memory_hwaddr(address, buffer, 8) } == 0)
}

pub fn store_physical(address: u64, value: u64) {
    // SAFETY: the buffer is valid, and QEMU checks the address.
    unsafe { qemu_plugin_write_memory_hwaddr(address, filled(&value.to_le_bytes())) };
}

pub fn read_device(address: u64) -> Option<u32> {
    // SAFETY: the buffer is valid, and QEMU checks the address.
    fetched(|buffer| unsafe { qemu_plugin_read_memory_hwaddr(address, buffer, 4) } == 0)
        .map(|value| value as u32)
}

pub fn write_device(address: u64, value: u32) {
    // SAFETY: the buffer is valid, and QEMU checks the address.
    unsafe { qemu_plugin_write_memory_hwaddr(address, filled(&value.to_le_bytes())) };
}
