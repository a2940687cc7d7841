//! Which core an Arm CPU is.

/// The fields of `MIDR_EL1` that name a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Midr {
    /// Who designed it.
    pub implementer: u8,
    /// That designer's number for it.
    pub part: u16,
}

/// Each implementer's number and name, and the parts of its that servers and common boards have.
type Implementer = (u8, &'static str, &'static [(u16, &'static str)]);

const IMPLEMENTERS: &[Implementer] = &[
    (0x41, "Arm", ARM_PARTS),
    (0x42, "Broadcom", &[]),
    (0x43, "Cavium", &[(0x0a1, "ThunderX"), (0x0af, "ThunderX2")]),
    (0x46, "Fujitsu", &[(0x001, "A64FX")]),
    (0x48, "HiSilicon", &[(0xd01, "TSV110")]),
    (0x4e, "NVIDIA", &[(0x004, "Carmel"), (0x010, "Olympus")]),
    (0x50, "Applied Micro", &[(0x000, "X-Gene")]),
    (0x51, "Qualcomm", &[(0x001, "Oryon"), (0xc00, "Falkor")]),
    (0x61, "Apple", &[]),
    (0x6d, "Microsoft", &[(0xd49, "Azure Cobalt 100")]),
    (0xc0, "Ampere", &[(0xac3, "Ampere-1"), (0xac4, "Ampere-1A")]),
];

const ARM_PARTS: &[(u16, &str)] = &[
    (0xd03, "Cortex-A53"),
    (0xd05, "Cortex-A55"),
    (0xd07, "Cortex-A57"),
    (0xd08, "Cortex-A72"),
    (0xd09, "Cortex-A73"),
    (0xd0b, "Cortex-A76"),
    (0xd0c, "Neoverse N1"),
    (0xd40, "Neoverse V1"),
    (0xd41, "Cortex-A78"),
    (0xd44, "Cortex-X1"),
    (0xd46, "Cortex-A510"),
    (0xd47, "Cortex-A710"),
    (0xd49, "Neoverse N2"),
    (0xd4f, "Neoverse V2"),
    (0xd80, "Cortex-A520"),
    (0xd81, "Cortex-A720"),
    (0xd84, "Neoverse V3"),
    (0xd85, "Cortex-X925"),
    (0xd87, "Cortex-A725"),
    (0xd8e, "Neoverse N3"),
];

impl Midr {
    /// From the values of `CPU implementer` and `CPU part` in `/proc/cpuinfo`.
    pub(crate) fn parse(implementer: &str, part: &str) -> Option<Self> {
        let number = |text: &str| u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok();
        Some(Self { implementer: number(implementer)?.try_into().ok()?, part: number(part)? })
    }

    /// That of one CPU, from the text of `/proc/cpuinfo`.
    pub fn of_cpu(cpuinfo: &str, cpu: usize) -> Option<Self> {
        let entries = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        let is_its_head = |(key, value): &(&str, &str)| {
            key.trim() == "processor" && value.trim().parse() == Ok(cpu)
        };
        let own = entries.skip_while(|entry| !is_its_head(entry));
        let value =
            |name: &str| own.clone().find(|(key, _)| key.trim() == name).map(|(_, value)| value);
        Self::parse(value("CPU implementer")?, value("CPU part")?)
    }

    /// Such as `Arm Neoverse N2`, with numbers in place of the names that are not known.
    pub fn name(self) -> String {
        let Some((_, maker, parts)) =
            IMPLEMENTERS.iter().find(|(number, ..)| *number == self.implementer)
        else {
            return format!("implementer {:#04x}, part {:#05x}", self.implementer, self.part);
        };
        match parts.iter().find(|(number, _)| *number == self.part) {
            Some((_, core)) => format!("{maker} {core}"),
            None => format!("{maker} part {:#05x}", self.part),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use test_case::test_case;

    #[test_case(0x41, 0xd49 => "Arm Neoverse N2")]
    #[test_case(0x6d, 0xd49 => "Microsoft Azure Cobalt 100"; "a part number belongs to its implementer")]
    #[test_case(0x61, 0x022 => "Apple part 0x022")]
    #[test_case(0x00, 0x051 => "implementer 0x00, part 0x051")]
    fn name(implementer: u8, part: u16) -> String {
        Midr { implementer, part }.name()
    }

    proptest! {
        #[test]
        fn each_cpu_reads_back(cores in prop::collection::vec((any::<u8>(), 0..0x1000u16), 1..13)) {
            let stanza = |(cpu, (implementer, part)): (usize, &(u8, u16))| {
                format!("processor\t: {cpu}\nCPU implementer\t: {implementer:#04x}\nCPU part\t: {part:#05x}\n\n")
            };
            let text: String = cores.iter().enumerate().map(stanza).collect();
            for (cpu, (implementer, part)) in cores.iter().copied().enumerate() {
                prop_assert_eq!(Midr::of_cpu(&text, cpu), Some(Midr { implementer, part }));
            }
            prop_assert_eq!(Midr::of_cpu(&text, cores.len()), None);
        }
    }
}
