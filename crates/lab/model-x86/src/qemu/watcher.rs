//! On POWER and Arm the PMU is QEMU's own. There the plugin only watches what is written to it.

use super::ffi::*;
use super::guest;
use lab_link::{Register, Watched, Write};
use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `eor xzr, x0, x1`, which does nothing on silicon. With [`KEY`] in x2, `workload::arm` asks by it
/// what was last written to the register whose number is in x0.
const QUESTION: u32 = 0xca01_001f;
const KEY: u64 = u64::from_be_bytes(*b"pmucheck");

static IS_TRACED: AtomicBool = AtomicBool::new(false);
static LAST_WRITTEN: Mutex<BTreeMap<(c_uint, Register), u64>> = Mutex::new(BTreeMap::new());

/// The register of the PMU's that an instruction writes, and the general register that it writes.
fn decode(arch: Watched, word: u32) -> Option<(Register, usize)> {
    match arch {
        Watched::Power if word & 0xfc00_07ff == 0x7c00_03a6 => {
            let spr = word >> 16 & 0x1f | (word >> 11 & 0x1f) << 5;
            // MMCR3, and then MMCRS to MMCR1 with the counters between them.
            matches!(spr, 754 | 785..=792 | 795 | 798)
                .then_some((Register::Spr(spr), word as usize >> 21 & 0x1f))
        }
        Watched::Arm if word & 0xfff0_0000 == 0xd510_0000 => {
            let number = word >> 5 & 0xffff;
            let (op0, crn, crm) = (number >> 14, number >> 7 & 0xf, number >> 3 & 0xf);
            let is_of_the_pmu = op0 == 3 && (crn == 9 && crm >= 12 || crn == 14 && crm >= 8);
            is_of_the_pmu.then_some((Register::System(number), word as usize & 0x1f))
        }
        _ => None,
    }
}

fn arch_of(data: usize) -> Watched {
    if data == Watched::Arm as usize { Watched::Arm } else { Watched::Power }
}

/// Finds the general registers, while a vCPU is being created.
pub fn learn_registers(arch: Watched) {
    let names = match arch {
        Watched::Power => (0..32).map(|number| format!("r{number}")).collect(),
        Watched::Arm => (0..31).map(|number| format!("x{number}")).collect::<Vec<_>>(),
    };
    guest::learn(&names.join(" "));
}

/// `data` has the instruction, and above it the architecture.
extern "C" fn on_write(cpu: c_uint, data: usize) {
    let arch = arch_of(data >> 32);
    if let Some((register, source)) = decode(arch, data as u32) {
        // Arm's last number stands for zero.
        let value = if (arch, source) == (Watched::Arm, 31) { 0 } else { guest::get(source) };
        LAST_WRITTEN.lock().expect("no callback panics").insert((cpu, register), value);
        if IS_TRACED.load(Relaxed) {
            Write { cpu: Some(cpu), register, value }.tell();
        }
    }
}

/// Puts the value into x1, and clears x2 to show that it has.
extern "C" fn on_question(cpu: c_uint, _: usize) {
    if guest::get(2) == KEY {
        let written = LAST_WRITTEN.lock().expect("no callback panics");
        let register = Register::System(guest::get(0) as u32);
        guest::set(1, written.get(&(cpu, register)).copied().unwrap_or(0));
        guest::set(2, 0);
    }
}

/// # Safety
/// `block` must be the block that QEMU is translating.
unsafe extern "C" fn on_translate(block: Ptr, arch: usize) {
    const READS_REGISTERS: std::ffi::c_int = 1;
    // SAFETY: the block and its instructions are valid during this callback, and `bytes` is as long
    // as it is said to be.
    unsafe {
        for index in 0..qemu_plugin_tb_n_insns(block) {
            let (instruction, mut bytes) = (qemu_plugin_tb_get_insn(block, index), [0; 4]);
            qemu_plugin_insn_data(instruction, bytes.as_mut_ptr(), bytes.len());
            let word = u32::from_le_bytes(bytes);
            if decode(arch_of(arch), word).is_some() {
                qemu_plugin_register_vcpu_insn_exec_cb(
                    instruction,
                    on_write,
                    READS_REGISTERS,
                    arch << 32 | word as usize,
                );
            } else if (arch_of(arch), word) == (Watched::Arm, QUESTION) {
                qemu_plugin_register_vcpu_insn_exec_cb(
                    instruction,
                    on_question,
                    WRITES_REGISTERS,
                    0,
                );
            }
        }
    }
}

/// # Safety
/// `id` must be the one that QEMU has just given the plugin.
pub unsafe fn install(id: u64, arch: Watched, is_traced: bool) {
    IS_TRACED.store(is_traced, Relaxed);
    // SAFETY: the caller vouches for the id.
    unsafe { qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate, arch as usize) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    /// The words are what an assembler gives.
    #[test_case(Watched::Power, 0x7d3b_c3a6 => Some((Register::Spr(795), 9)); "mtspr MMCR0, r9")]
    #[test_case(Watched::Power, 0x7c69_03a6 => None; "mtctr r3")]
    #[test_case(Watched::Arm, 0xd51b_9c01 => Some((Register::System(0xdce0), 1)); "msr pmcr_el0, x1")]
    #[test_case(Watched::Arm, 0xd53b_9c01 => None; "mrs x1, pmcr_el0")]
    #[test_case(Watched::Arm, 0xd51b_e320 => None; "msr cntv_ctl_el0, x0")]
    fn writes(arch: Watched, word: u32) -> Option<(Register, usize)> {
        decode(arch, word)
    }
}
