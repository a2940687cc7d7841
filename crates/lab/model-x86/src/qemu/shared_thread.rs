//! Lets several vCPUs that take turns on one thread, as under `-icount`, each have their own
//! tallies.
//!
//! Without `CF_PARALLEL`, QEMU takes it that there is one vCPU, and builds the index of whichever
//! vCPU translates a block into that block. Setting the flag takes two of QEMU's internal
//! functions, which a build with modules exports.

use super::ffi::{Ptr, dlsym};
use std::ffi::c_int;

/// Its value in QEMU 11.1. The lab asks for a shared thread from no other series.
const CF_PARALLEL: u32 = 0x8000;

/// The two functions.
#[derive(Clone, Copy)]
pub struct Internals {
    qemu_get_cpu: unsafe extern "C" fn(index: c_int) -> Ptr,
    tcg_cflags_set: unsafe extern "C" fn(cpu: Ptr, flags: u32),
}

impl Internals {
    /// `None` if this QEMU hides them.
    pub fn find() -> Option<Self> {
        const RTLD_DEFAULT: Ptr = std::ptr::null_mut();
        // SAFETY: the names are C strings.
        let [get_cpu, set_flags] = [c"qemu_get_cpu", c"tcg_cflags_set"]
            .map(|name| unsafe { dlsym(RTLD_DEFAULT, name.as_ptr()) });
        // SAFETY: these are the signatures in QEMU 11.1, and a null pointer becomes `None`.
        unsafe {
            Some(Self {
                qemu_get_cpu: std::mem::transmute::<Ptr, Option<unsafe extern "C" fn(c_int) -> Ptr>>(
                    get_cpu,
                )?,
                tcg_cflags_set: std::mem::transmute::<Ptr, Option<unsafe extern "C" fn(Ptr, u32)>>(
                    set_flags,
                )?,
            })
        }
    }

    /// # Safety
    /// `index` must be that of a vCPU which has been created, and has not yet run.
    pub unsafe fn declare_parallel(self, index: u32) {
        // SAFETY: the caller vouches for the index.
        unsafe { (self.tcg_cflags_set)((self.qemu_get_cpu)(index as c_int), CF_PARALLEL) }
    }
}
