//! The control block of a virtual machine. Its offsets and codes are those of AMD's manual, volume
//! 2, appendices B and C.

use super::guest::{self, RDX};

const INTERCEPT_EXCEPTIONS: u64 = 0x08;
const INTERCEPT_INSTRUCTIONS: u64 = 0x0c;
const MSRPM_BASE_PA: u64 = 0x48;
const INT_CTL_AND_VECTOR: u64 = 0x60;
const EXITCODE: u64 = 0x70;
const EXITINFO1: u64 = 0x78;
const EXITINTINFO: u64 = 0x88;
const EVENTINJ: u64 = 0xa8;
const CS_BASE: u64 = 0x418;
const RIP: u64 = 0x578;
const RAX: u64 = 0x5f8;

const INTERCEPT_VINTR: u64 = 1 << 4;
const INTERCEPT_MSR_PROT: u64 = 1 << 28;
const V_IRQ_MASK: u64 = 1 << 8;
const SVM_EVTINJ_VALID: u64 = 1 << 31;
const GP_VECTOR: u64 = 13;
const SVM_EXIT_EXCP_BASE: u64 = 0x40;
pub const SVM_EXIT_UD: u64 = SVM_EXIT_EXCP_BASE + 6;
pub const SVM_EXIT_RDPMC: u64 = 0x6f;
pub const SVM_EXIT_INTR: u64 = 0x60;
const SVM_EXIT_VINTR: u64 = 0x64;

/// The block at this physical address. QEMU's calls for virtual addresses ignore nested paging, so
/// none is used here.
#[derive(Clone, Copy)]
pub struct Vmcb(pub u64);

/// The fields that [`Vmcb::divert_injection`] has changed, as the hypervisor had them.
#[derive(Clone, Copy)]
pub struct Diverted {
    event: u64,
    int_ctl_and_vector: u64,
    intercepts: u64,
}

impl Vmcb {
    fn get(self, field: u64) -> u64 {
        guest::load_physical(self.0 + field).unwrap_or_default()
    }

    fn set(self, field: u64, value: u64) {
        guest::store_physical(self.0 + field, value);
    }

    /// Whether this access leaves the virtual machine, and so never reaches the processor's own
    /// register.
    pub fn intercepts_msr(self, msr: u32, is_write: bool) -> bool {
        // The permission map has two bits for each MSR of three ranges. Any other MSR is
        // intercepted.
        let number = match msr {
            0..0x2000 => msr,
            0xc000_0000..0xc000_2000 => msr - 0xc000_0000 + 0x2000,
            0xc001_0000..0xc001_2000 => msr - 0xc001_0000 + 0x4000,
            _ => return self.get(INTERCEPT_INSTRUCTIONS) & INTERCEPT_MSR_PROT != 0,
        };
        let bit = 2 * u64::from(number) + u64::from(is_write);
        let word = guest::load_physical(self.get(MSRPM_BASE_PA) + bit / 64 * 8).unwrap_or(u64::MAX);
        self.get(INTERCEPT_INSTRUCTIONS) & INTERCEPT_MSR_PROT != 0 && word >> (bit % 64) & 1 != 0
    }

    pub fn exit_code(self) -> u64 {
        self.get(EXITCODE)
    }

    /// The address of the instruction that caused the exit, which has not retired. Interrupts come
    /// between instructions.
    pub fn exiting_instruction(self) -> Option<u64> {
        let is_interrupt = (SVM_EXIT_INTR..=SVM_EXIT_VINTR).contains(&self.exit_code());
        (!is_interrupt).then(|| self.get(CS_BASE).wrapping_add(self.get(RIP)))
    }

    pub fn intercepts_gp(self) -> bool {
        self.get(INTERCEPT_EXCEPTIONS) >> GP_VECTOR & 1 != 0
    }

    /// Makes the exit look like that for a #GP(0).
    pub fn exit_with_gp(self) {
        self.set(EXITCODE, SVM_EXIT_EXCP_BASE + GP_VECTOR);
        self.set(EXITINFO1, 0);
    }

    /// Has the next entry deliver a #GP(0).
    pub fn inject_gp(self) {
        const SVM_EVTINJ_TYPE_EXEPT: u64 = 3 << 8;
        const SVM_EVTINJ_VALID_ERR: u64 = 1 << 11;
        self.set(
            EVENTINJ,
            SVM_EVTINJ_VALID | SVM_EVTINJ_VALID_ERR | SVM_EVTINJ_TYPE_EXEPT | GP_VECTOR,
        );
    }

    /// QEMU may deliver an injected interrupt a second time, even while interrupts are off. So
    /// before an entry, this turns one into a virtual interrupt, which the guest takes just as
    /// soon.
    pub fn divert_injection(self) -> Option<Diverted> {
        const SVM_EVTINJ_TYPE_MASK: u64 = 7 << 8;
        const V_IGN_TPR_MASK: u64 = 1 << 20;
        let event = self.get(EVENTINJ);
        let is_interrupt = event & (SVM_EVTINJ_VALID | SVM_EVTINJ_TYPE_MASK) == SVM_EVTINJ_VALID;
        if !is_interrupt {
            return None;
        }
        let (int_ctl_and_vector, intercepts) =
            (self.get(INT_CTL_AND_VECTOR), self.get(INTERCEPT_INSTRUCTIONS));
        let (int_ctl, vector) = (int_ctl_and_vector & u64::from(u32::MAX), event & 0xff);
        self.set(EVENTINJ, 0);
        self.set(INT_CTL_AND_VECTOR, vector << 32 | int_ctl | V_IRQ_MASK | V_IGN_TPR_MASK);
        self.set(INTERCEPT_INSTRUCTIONS, intercepts & !INTERCEPT_VINTR);
        Some(Diverted { event, int_ctl_and_vector, intercepts })
    }

    /// QEMU leaves the type and the vector of an event that it has delivered in EXITINTINFO, and
    /// clears only the valid bit. Some kernels look at the type alone, and refuse to emulate the
    /// instruction that exited.
    pub fn forget_delivered_event(self) {
        if self.get(EXITINTINFO) & SVM_EVTINJ_VALID == 0 {
            self.set(EXITINTINFO, 0);
        }
    }

    /// After the exit, puts the fields of [`Diverted`] back. If the interrupt was not taken, the
    /// hypervisor is told so, and injects it again. Returns whether it was taken.
    pub fn undo(self, diverted: Diverted) -> bool {
        const V_TPR_MASK: u64 = 0xff;
        let at_exit = self.get(INT_CTL_AND_VECTOR);
        if at_exit & V_IRQ_MASK != 0 {
            self.set(EXITINTINFO, diverted.event);
        }
        self.set(
            INT_CTL_AND_VECTOR,
            diverted.int_ctl_and_vector & !V_TPR_MASK | at_exit & V_TPR_MASK,
        );
        self.set(INTERCEPT_INSTRUCTIONS, diverted.intercepts);
        at_exit & V_IRQ_MASK == 0
    }

    /// After an exit the guest's RAX is here, while its RDX is still in the processor.
    pub fn set_edx_eax(self, value: u64) {
        self.set(RAX, value & u64::from(u32::MAX));
        guest::set(RDX, value >> 32);
    }

    pub fn step_over(self, length: u64) {
        self.set(RIP, self.get(RIP) + length);
    }
}
