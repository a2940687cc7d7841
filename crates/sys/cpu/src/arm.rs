//! Arm's system registers, by the architecture's names.

use std::fmt;

/// The fields `op0`, `op1`, `CRn`, `CRm` and `op2`, as both `mrs` and KVM have them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Register(pub u16);

impl Register {
    const fn new(op1: u16, crn: u16, crm: u16, op2: u16) -> Self {
        const OP0: u16 = 3;
        // The number of a counter runs on from `op2` into `CRm`.
        Self(OP0 << 14 | op1 << 11 | crn << 7 | crm << 3 | op2)
    }
}

macro_rules! registers {
    ($($name:ident = $fields:tt;)*) => {
        $(
            #[doc = concat!("`", stringify!($name), "`")]
            pub const $name: Register = Register::new $fields;
        )*
        const NAMED: &[(Register, &str)] = &[$(($name, stringify!($name))),*];
    };
}

registers! {
    PMCR_EL0 = (3, 9, 12, 0);
    PMCNTENSET_EL0 = (3, 9, 12, 1);
    PMCNTENCLR_EL0 = (3, 9, 12, 2);
    PMOVSCLR_EL0 = (3, 9, 12, 3);
    PMSWINC_EL0 = (3, 9, 12, 4);
    PMSELR_EL0 = (3, 9, 12, 5);
    PMCEID0_EL0 = (3, 9, 12, 6);
    PMCCNTR_EL0 = (3, 9, 13, 0);
    PMXEVTYPER_EL0 = (3, 9, 13, 1);
    PMXEVCNTR_EL0 = (3, 9, 13, 2);
    PMUSERENR_EL0 = (3, 9, 14, 0);
    PMOVSSET_EL0 = (3, 9, 14, 3);
    PMINTENSET_EL1 = (0, 9, 14, 1);
    PMINTENCLR_EL1 = (0, 9, 14, 2);
    PMCCFILTR_EL0 = (3, 14, 15, 7);
    ID_AA64DFR0_EL1 = (0, 0, 5, 0);
    SCTLR_EL1 = (0, 1, 0, 0);
    VBAR_EL1 = (0, 12, 0, 0);
}

const EVENT_COUNTERS: u16 = 31;

/// `PMEVCNTRn_EL0`.
pub const fn pmevcntr(n: u16) -> Register {
    Register::new(3, 14, 8, n % EVENT_COUNTERS)
}

/// `PMEVTYPERn_EL0`.
pub const fn pmevtyper(n: u16) -> Register {
    Register::new(3, 14, 12, n % EVENT_COUNTERS)
}

/// Every register of this module, with its name.
pub fn all() -> impl Iterator<Item = (Register, String)> {
    let of_counter = |n| {
        [(pmevcntr(n), format!("PMEVCNTR{n}_EL0")), (pmevtyper(n), format!("PMEVTYPER{n}_EL0"))]
    };
    NAMED
        .iter()
        .map(|(register, name)| (*register, name.to_string()))
        .chain((0..EVENT_COUNTERS).flat_map(of_counter))
}

impl fmt::Debug for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(
            &all().find(|(register, _)| register == self).map(|(_, name)| name).unwrap_or_default(),
        )
    }
}
