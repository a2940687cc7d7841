//! Names the registers whose writes the plugin reports, and their fields.

use lab_link::{Register, Write};

/// A field's name, its lowest bit and its width.
type Field = (&'static str, u32, u32);

const EVENT_SELECT: &[Field] = &[
    ("event", 0, 8),
    ("umask", 8, 8),
    ("usr", 16, 1),
    ("os", 17, 1),
    ("edge", 18, 1),
    ("int", 20, 1),
    ("en", 22, 1),
    ("inv", 23, 1),
    ("cmask", 24, 8),
    ("event_high", 32, 4),
    ("guestonly", 40, 1),
    ("hostonly", 41, 1),
];
/// Intel's, from version 6 on.
const CFG_A: &[Field] = &[
    ("event", 0, 8),
    ("umask", 8, 8),
    ("usr", 16, 1),
    ("os", 17, 1),
    ("edge", 18, 1),
    ("int", 20, 1),
    ("en", 22, 1),
    ("inv", 23, 1),
    ("cmask", 24, 8),
    ("adaptive", 34, 1),
    ("br_cntr", 35, 1),
    ("eq", 36, 1),
    ("umask2", 40, 8),
];
/// `union ibs_fetch_ctl` and `union ibs_op_ctl`.
const IBS_FETCH: &[Field] = &[
    ("fetch_maxcnt", 0, 16),
    ("fetch_cnt", 16, 16),
    ("fetch_en", 48, 1),
    ("fetch_val", 49, 1),
    ("rand_en", 57, 1),
    ("l3_miss_only", 59, 1),
];
const IBS_OP: &[Field] = &[
    ("opmaxcnt", 0, 16),
    ("l3_miss_only", 16, 1),
    ("op_en", 17, 1),
    ("op_val", 18, 1),
    ("cnt_ctl", 19, 1),
    ("opmaxcnt_ext", 20, 7),
    ("opcurcnt", 32, 27),
    ("ldlat_thrsh", 59, 4),
    ("ldlat_en", 63, 1),
];
const FIXED_CONTROL: &[Field] = &[
    ("fixed0", 0, 4),
    ("fixed1", 4, 4),
    ("fixed2", 8, 4),
    ("fixed3", 12, 4),
    ("adaptive", 32, 16),
];
const DEBUGCTL: &[Field] = &[
    ("lbr", 0, 1),
    ("tr", 6, 1),
    ("bts", 7, 1),
    ("btint", 8, 1),
    ("bts_off_os", 9, 1),
    ("bts_off_usr", 10, 1),
    ("freeze_lbrs_on_pmi", 11, 1),
];
const LBR_SELECT: &[Field] =
    &[("no_kernel", 0, 1), ("no_user", 1, 1), ("no_kinds", 2, 7), ("call_stack", 9, 1)];
const ARCH_LBR_CTL: &[Field] =
    &[("lbren", 0, 1), ("kernel", 1, 1), ("user", 2, 1), ("call_stack", 3, 1), ("kinds", 16, 7)];
const PEBS_DATA_CFG: &[Field] =
    &[("meminfo", 0, 1), ("gp", 1, 1), ("xmms", 2, 1), ("lbrs", 3, 1), ("last_lbr", 24, 8)];
const GLOBAL: &[Field] = &[("general", 0, 32), ("fixed", 32, 16)];
const BOX_CONTROL: &[Field] = &[("rst_ctrl", 0, 1), ("rst_ctrs", 1, 1), ("frz", 8, 1)];
const BOX_SELECT: &[Field] = &[
    ("event", 0, 8),
    ("umask", 8, 8),
    ("edge", 18, 1),
    ("en", 22, 1),
    ("inv", 23, 1),
    ("thresh", 24, 8),
    ("upper_half", 32, 32),
];

/// The kernel's name for a row of registers, the first of them, how many there are, their stride,
/// and their fields.
const REGISTERS: &[(&str, u32, u32, u32, &[Field])] = &[
    ("MSR_K7_EVNTSEL0", 0xc001_0000, 4, 1, EVENT_SELECT),
    ("MSR_K7_PERFCTR0", 0xc001_0004, 4, 1, &[]),
    ("MSR_F15H_PERF_CTL", 0xc001_0200, 6, 2, EVENT_SELECT),
    ("MSR_F15H_PERF_CTR", 0xc001_0201, 6, 2, &[]),
    ("MSR_AMD64_PERF_CNTR_GLOBAL_CTL", 0xc000_0301, 1, 1, &[]),
    ("MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR", 0xc000_0302, 1, 1, &[]),
    ("MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET", 0xc000_0303, 1, 1, &[]),
    ("MSR_AMD64_IBSFETCHCTL", 0xc001_1030, 1, 1, IBS_FETCH),
    ("MSR_AMD64_IBSOPCTL", 0xc001_1033, 1, 1, IBS_OP),
    ("MSR_AMD64_IBSOPCTL2", 0xc001_103e, 1, 1, &[("dis", 0, 1)]),
    ("MSR_AMD64_IBSFETCHCTL2", 0xc001_103f, 1, 1, &[("dis", 0, 1)]),
    ("MSR_ARCH_PERFMON_PERFCTR0", 0xc1, 8, 1, &[]),
    ("MSR_IA32_PMC0", 0x4c1, 8, 1, &[]),
    ("MSR_ARCH_PERFMON_EVENTSEL0", 0x186, 8, 1, EVENT_SELECT),
    ("MSR_ARCH_PERFMON_FIXED_CTR0", 0x309, 8, 1, &[]),
    ("MSR_IA32_PMC_V6_GP0_CTR", 0x1900, 16, 4, &[]),
    ("MSR_IA32_PMC_V6_GP0_CFG_A", 0x1901, 16, 4, CFG_A),
    ("MSR_IA32_PMC_V6_FX0_CTR", 0x1980, 8, 4, &[]),
    ("MSR_PEBS_FRONTEND", 0x3f7, 1, 1, &[]),
    ("MSR_SNOOP_RSP_0", 0x1328, 2, 1, &[]),
    ("MSR_LBR_INFO_0", 0xdc0, 32, 1, &[]),
    ("MSR_PERF_METRICS", 0x329, 1, 1, &[]),
    ("MSR_OFFCORE_RSP_0", 0x1a6, 2, 1, &[]),
    ("MSR_IA32_DEBUGCTLMSR", 0x1d9, 1, 1, DEBUGCTL),
    ("MSR_LBR_SELECT", 0x1c8, 1, 1, LBR_SELECT),
    ("MSR_LBR_TOS", 0x1c9, 1, 1, &[]),
    ("MSR_LBR_NHM_FROM", 0x680, 32, 1, &[]),
    ("MSR_LBR_NHM_TO", 0x6c0, 32, 1, &[]),
    ("MSR_ARCH_LBR_CTL", 0x14ce, 1, 1, ARCH_LBR_CTL),
    ("MSR_ARCH_LBR_DEPTH", 0x14cf, 1, 1, &[]),
    ("MSR_ARCH_LBR_FROM_0", 0x1500, 32, 1, &[]),
    ("MSR_ARCH_LBR_TO_0", 0x1600, 32, 1, &[]),
    ("MSR_ARCH_LBR_INFO_0", 0x1200, 32, 1, &[]),
    ("MSR_IA32_DS_AREA", 0x600, 1, 1, &[]),
    ("MSR_IA32_PEBS_ENABLE", 0x3f1, 1, 1, GLOBAL),
    ("MSR_PEBS_DATA_CFG", 0x3f2, 1, 1, PEBS_DATA_CFG),
    ("MSR_PEBS_LD_LAT_THRESHOLD", 0x3f6, 1, 1, &[]),
    ("MSR_AMD64_LBR_SELECT", 0xc000_010e, 1, 1, LBR_SELECT),
    ("MSR_AMD_DBG_EXTN_CFG", 0xc000_010f, 1, 1, &[("lbrv2en", 6, 1)]),
    ("MSR_AMD_SAMP_BR_FROM", 0xc001_0300, 32, 1, &[]),
    ("MSR_F16H_L2I_PERF_CTL", 0xc001_0230, 6, 2, BOX_SELECT),
    ("MSR_F15H_NB_PERF_CTL", 0xc001_0240, 16, 2, BOX_SELECT),
    (
        "MSR_F19H_UMC_PERF_CTL",
        0xc001_0800,
        8,
        2,
        &[("event", 0, 8), ("rdwrmask", 8, 2), ("en", 31, 1)],
    ),
    ("MSR_ARCH_PERFMON_FIXED_CTR_CTRL", 0x38d, 1, 1, FIXED_CONTROL),
    ("MSR_CORE_PERF_GLOBAL_CTRL", 0x38f, 1, 1, GLOBAL),
    ("MSR_CORE_PERF_GLOBAL_OVF_CTRL", 0x390, 1, 1, GLOBAL),
    ("SNR_CHA_MSR_PMON_BOX_CTL", 0x1c00, 1, 1, BOX_CONTROL),
    ("SNR_CHA_MSR_PMON_CTL0", 0x1c01, 4, 1, BOX_SELECT),
    ("SNR_IIO_MSR_PMON_BOX_CTL", 0x1e00, 1, 1, BOX_CONTROL),
    ("SNR_IIO_MSR_PMON_CTL0", 0x1e08, 4, 1, BOX_SELECT),
];

/// MMCR1 has a unit, a selector and two bits of combination for each of four counters.
const MMCR1: &[Field] = &[
    ("pmc4sel", 0, 8),
    ("pmc3sel", 8, 8),
    ("pmc2sel", 16, 8),
    ("pmc1sel", 24, 8),
    ("combine", 32, 8),
    ("qualifiers", 40, 8),
    ("pmc4unit", 48, 4),
    ("pmc3unit", 52, 4),
    ("pmc2unit", 56, 4),
    ("pmc1unit", 60, 4),
];
const MMCR0: &[Field] = &[
    ("fc56", 4, 1),
    ("pmao", 7, 1),
    ("pmccext", 9, 1),
    ("pmcjce", 14, 1),
    ("pmc1ce", 15, 1),
    ("pmcc", 18, 2),
    ("ebe", 20, 1),
    ("bhrba", 21, 1),
    ("fcece", 25, 1),
    ("pmxe", 26, 1),
    ("fcp", 29, 1),
    ("fcs", 30, 1),
    ("fc", 31, 1),
];
const SPRS: &[(&str, u32, u32, u32, &[Field])] = &[
    ("SPRN_MMCR0", 795, 1, 1, MMCR0),
    ("SPRN_MMCR1", 798, 1, 1, MMCR1),
    ("SPRN_MMCR2", 785, 1, 1, &[]),
    ("SPRN_MMCR3", 754, 1, 1, &[]),
    ("SPRN_MMCRA", 786, 1, 1, &[]),
    ("SPRN_PMC1", 787, 6, 1, &[]),
];

const EVENT_TYPE: &[Field] =
    &[("event", 0, 16), ("include_el2", 27, 1), ("exclude_el0", 30, 1), ("exclude_el1", 31, 1)];
const SYSTEM_REGISTERS: &[(&str, u32, u32, u32, &[Field])] = &[
    ("PMCR_EL0", 0xdce0, 1, 1, &[("e", 0, 1), ("lc", 6, 1), ("lp", 7, 1)]),
    ("PMCNTENSET_EL0", 0xdce1, 1, 1, &[]),
    ("PMCNTENCLR_EL0", 0xdce2, 1, 1, &[]),
    ("PMOVSCLR_EL0", 0xdce3, 1, 1, &[]),
    ("PMCCNTR_EL0", 0xdce8, 1, 1, &[]),
    ("PMUSERENR_EL0", 0xdcf0, 1, 1, &[]),
    ("PMINTENSET_EL1", 0xc4f1, 1, 1, &[]),
    ("PMINTENCLR_EL1", 0xc4f2, 1, 1, &[]),
    ("PMEVCNTR0_EL0", 0xdf40, 31, 1, &[]),
    ("PMEVTYPER0_EL0", 0xdf60, 31, 1, EVENT_TYPE),
    ("PMCCFILTR_EL0", 0xdf7f, 1, 1, EVENT_TYPE),
];

/// Linux writes the controls of these boxes as two dwords.
const PCI_REGISTERS: &[(&str, u32, u32, u32, &[Field])] = &[
    ("SNR_M2M_PCI_PMON_BOX_CTL", 0x438, 1, 1, BOX_CONTROL),
    ("SNR_M2M_PCI_PMON_CTL0", 0x468, 4, 8, BOX_SELECT),
    ("SNR_M2M_PCI_PMON_CTL0+4", 0x46c, 4, 8, &[("umask_ext", 0, 8)]),
    ("SNR_PCIE3_PCI_PMON_BOX_CTL", 0x4e0, 1, 1, BOX_CONTROL),
    ("SNR_PCIE3_PCI_PMON_CTL0", 0x508, 4, 8, BOX_SELECT),
    ("SNR_PCIE3_PCI_PMON_CTL0+4", 0x50c, 4, 8, &[("ch_mask", 4, 8), ("fc_mask", 12, 3)]),
];
const MMIO_REGISTERS: &[(&str, u32, u32, u32, &[Field])] = &[
    ("SNR_IMC_MMIO_PMON_BOX_CTL", 0x2_2800, 2, 0x4000, BOX_CONTROL),
    ("SNR_IMC_MMIO_PMON_CTL0", 0x2_2840, 4, 4, BOX_SELECT),
    ("SNR_IMC_MMIO_PMON_CTL0+SNR_IMC_MMIO_OFFSET", 0x2_6840, 4, 4, BOX_SELECT),
];

/// What the kernel calls a register.
pub struct Named {
    /// The name of its row of registers.
    pub family: String,
    /// Its place in that row, unless it is alone there.
    pub index: Option<u32>,
    pub fields: &'static [Field],
}

impl Named {
    pub fn of(register: Register) -> Self {
        let (table, number) = match register {
            Register::Msr(number) => (REGISTERS, number),
            Register::Spr(number) => (SPRS, number),
            Register::System(number) => (SYSTEM_REGISTERS, number),
            Register::Pci(offset) => (PCI_REGISTERS, offset),
            Register::Mmio(offset) => (MMIO_REGISTERS, offset),
        };
        for (name, first, count, stride, fields) in table {
            if let Some(index) = (0..*count).find(|index| first + index * stride == number) {
                return Self {
                    family: name.to_string(),
                    index: (*count > 1).then_some(index),
                    fields,
                };
            }
        }
        Self { family: format!("{number:#x}"), index: None, fields: &[] }
    }

    pub fn name(&self) -> String {
        self.index.map_or(self.family.clone(), |index| format!("{}[{index}]", self.family))
    }
}

/// A write, in words.
pub fn describe(Write { cpu, register, value }: Write) -> String {
    let named = Named::of(register);
    let field = |(name, shift, width): &Field| match value >> shift & ((1 << width) - 1) {
        0 => String::new(),
        _ if *width == 1 => format!(" {name}"),
        part => format!(" {name}={part:#x}"),
    };
    let instruction = match register {
        Register::Msr(_) => "wrmsr",
        Register::Spr(_) => "mtspr",
        Register::System(_) => "msr",
        Register::Pci(_) => "pci_write_config_dword",
        Register::Mmio(_) => "writel",
    };
    let writer = cpu.map_or(String::new(), |cpu| format!("CPU {cpu}: "));
    format!(
        "{writer}{instruction} {} = {value:#x}{}",
        named.name(),
        named.fields.iter().map(field).collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use lab_link::Register::{self, *};
    use test_case::test_case;

    #[test_case(Msr(0xc001_0204), 0x41_00c0 => "CPU 1: wrmsr MSR_F15H_PERF_CTL[2] = 0x4100c0 event=0xc0 usr en")]
    #[test_case(Msr(0x1234), 5 => "CPU 1: wrmsr 0x1234 = 0x5")]
    #[test_case(Spr(798), 0x1e00_0000 => "CPU 1: mtspr SPRN_MMCR1 = 0x1e000000 pmc1sel=0x1e")]
    #[test_case(System(0xdf62), 8 => "CPU 1: msr PMEVTYPER0_EL0[2] = 0x8 event=0x8")]
    #[test_case(Pci(0x510), 0x40_0083 => "CPU 1: pci_write_config_dword SNR_PCIE3_PCI_PMON_CTL0[1] = 0x400083 event=0x83 en")]
    fn write(register: Register, value: u64) -> String {
        let line = lab_link::Write { cpu: Some(1), register, value }.to_string();
        super::describe(lab_link::Write::parse(&line).unwrap())
    }
}
