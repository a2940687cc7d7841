use crate::midr::Midr;
use std::collections::BTreeMap;
use std::fmt;

/// Whose PMU a machine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// AMD x86, and Hygon's, which has the same PMU.
    Amd,
    /// Intel x86.
    Intel,
    /// IBM POWER.
    Power,
    /// Anything else.
    Other,
}

impl Vendor {
    /// The word in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd => "amd",
            Self::Intel => "intel",
            Self::Power => "power",
            Self::Other => "other",
        }
    }
}

/// POWER's processor version register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pvr(pub u32);

impl Pvr {
    /// The version of POWER9.
    pub const POWER9: u16 = 0x004e;
    /// The version of POWER10.
    pub const POWER10: u16 = 0x0080;
    /// The version of Power11.
    pub const POWER11: u16 = 0x0082;

    /// Reads a `revision` value such as `2.2 (pvr 004e 1202)`.
    fn parse(revision: &str) -> Option<Self> {
        let (digits, _) = revision.split_once("(pvr ")?.1.split_once(')')?;
        let (version, revision) = digits.split_once(' ')?;
        let half = |digits| u16::from_str_radix(digits, 16).ok().map(u32::from);
        Some(Self(half(version)? << 16 | half(revision)?))
    }

    /// Names the generation.
    pub fn version(self) -> u16 {
        (self.0 >> 16) as u16
    }

    /// Major and minor revision as the drivers read them. The decimal that cpuinfo prints can
    /// differ.
    pub fn revision(self) -> (u32, u32) {
        (self.0 >> 8 & 0xf, self.0 & 0xf)
    }
}

impl fmt::Display for Pvr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#010x}", self.0)
    }
}

/// The keys under which architectures name the processor: x86 and 32-bit Arm, LoongArch, MIPS,
/// POWER and SPARC, and RISC-V.
const NAME_KEYS: [&str; 6] = ["model name", "Model Name", "cpu model", "cpu", "uarch", "isa"];
/// Every other key that is read, or that helps with a report of a bug.
const OTHER_KEYS: &str = "processor|vendor_id|cpu \
     family|model|stepping|microcode|flags|bugs|revision|platform|clock|machine|Features|CPU \
     implementer|CPU variant|CPU part|CPU revision";

/// The first value of each key in `/proc/cpuinfo`. Any text parses; what is not there is absent.
#[derive(Clone, Debug, Default)]
pub struct CpuInfo(BTreeMap<String, String>);

impl CpuInfo {
    /// Parses the file of any architecture.
    pub fn parse(text: &str) -> Self {
        let mut values = BTreeMap::new();
        for (key, value) in text.lines().filter_map(|line| line.split_once(':')) {
            if !values.contains_key(key.trim()) {
                values.insert(key.trim().to_owned(), value.trim().to_owned());
            }
        }
        Self(values)
    }

    /// Whether a line of the file is of any use here. Among the others are serial numbers.
    pub fn is_read_from(line: &str) -> bool {
        let key = line.split(':').next().unwrap_or_default().trim();
        key.is_empty()
            || NAME_KEYS.into_iter().chain(OTHER_KEYS.split('|')).any(|known| known == key)
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// The vendor. Only a PVR makes a machine POWER.
    pub fn vendor(&self) -> Vendor {
        match self.get("vendor_id") {
            // Linux drives Hygon's processors with AMD's drivers.
            Some("AuthenticAMD" | "HygonGenuine") => Vendor::Amd,
            Some("GenuineIntel") => Vendor::Intel,
            _ if self.pvr().is_some() => Vendor::Power,
            _ => Vendor::Other,
        }
    }

    /// The processor's name.
    pub fn name(&self) -> Option<String> {
        // s390 has only its maker, and from Linux 5.7 its machine type.
        let of_s390 = || {
            Some(format!("{} {}", self.get("vendor_id")?, self.get("machine").unwrap_or_default()))
        };
        let named = NAME_KEYS.iter().find_map(|key| self.get(key).filter(|name| !name.is_empty()));
        named.map(String::from).or_else(of_s390).map(|name| name.trim().into())
    }

    /// Whether it is an x86 processor, of any vendor.
    pub fn is_x86(&self) -> bool {
        self.family_and_model().is_some() || matches!(self.vendor(), Vendor::Amd | Vendor::Intel)
    }

    /// The x86 family and model, extended fields included.
    pub fn family_and_model(&self) -> Option<(u32, u32)> {
        Some((self.get("cpu family")?.parse().ok()?, self.get("model")?.parse().ok()?))
    }

    /// The name by which perf finds an x86 processor's events, such as `GenuineIntel-6-55-4`.
    pub fn x86_name(&self) -> Option<String> {
        let (vendor, (family, model)) = (self.get("vendor_id")?, self.family_and_model()?);
        let stepping: u32 = self.get("stepping").and_then(|it| it.parse().ok()).unwrap_or(0);
        Some(format!("{vendor}-{family}-{model:X}-{stepping:X}"))
    }

    /// Whether the x86 `flags` line has this flag.
    pub fn has_flag(&self, flag: &str) -> bool {
        self.get("flags").is_some_and(|flags| flags.split_whitespace().any(|listed| listed == flag))
    }

    /// The PVR, on POWER.
    pub fn pvr(&self) -> Option<Pvr> {
        Pvr::parse(self.get("revision")?)
    }

    /// On Arm, which core the first CPU is.
    pub fn midr(&self) -> Option<Midr> {
        Midr::parse(self.get("CPU implementer")?, self.get("CPU part")?)
    }

    /// Whether this is a POWER partition or guest (pSeries) rather than bare metal (PowerNV).
    pub fn is_pseries(&self) -> bool {
        self.get("platform") == Some("pSeries")
    }

    /// Whether this is IBM's Mambo simulator.
    pub fn is_mambo(&self) -> bool {
        self.get("model").is_some_and(|model| model.contains("Mambo"))
    }

    /// Whether QEMU provides this POWER machine, by emulation or under KVM.
    pub fn is_run_by_qemu(&self) -> bool {
        self.get("model").is_some_and(|model| model.contains("qemu"))
    }

    /// POWER's clock rate, as printed.
    pub fn clock(&self) -> Option<&str> {
        self.get("clock")
    }

    /// Whether a hypervisor or an emulator makes itself known.
    pub fn is_guest(&self) -> bool {
        self.has_flag("hypervisor") || self.is_pseries() || self.is_run_by_qemu()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use test_case::test_case;

    #[test_case("revision\t: 2.3 (pvr 004e 1203)\n" => Some((Pvr::POWER9, (2, 3))))]
    #[test_case("revision : 17.0 (pvr 0080 1100)" => Some((Pvr::POWER10, (1, 0))); "the decimal misleads")]
    #[test_case("revision\t: 2.0 (pvr 0082 0200)\r\n" => Some((Pvr::POWER11, (2, 0))))]
    #[test_case("CPU revision\t: 4\n" => None; "arm64")]
    #[test_case("revision : 2.2 (pvr 004e" => None; "cut short")]
    fn pvr(text: &str) -> Option<(u16, (u32, u32))> {
        CpuInfo::parse(text).pvr().map(|pvr| (pvr.version(), pvr.revision()))
    }

    #[test_case("vendor_id : AuthenticAMD" => Vendor::Amd)]
    #[test_case("vendor_id : HygonGenuine" => Vendor::Amd)]
    #[test_case("vendor_id : GenuineIntel" => Vendor::Intel)]
    #[test_case("vendor_id : IBM/S390\nprocessor 0: version = FF" => Vendor::Other)]
    #[test_case("" => Vendor::Other; "empty")]
    fn vendor(text: &str) -> Vendor {
        CpuInfo::parse(text).vendor()
    }

    #[test]
    fn the_platform_follows_thousands_of_processors() {
        let stanzas: String = (0..4096)
            .map(|n| format!("processor : {n}\nrevision : 2.0 (pvr 0080 0200)\n\n"))
            .collect();
        let info =
            CpuInfo::parse(&(stanzas + "platform : pSeries\nmodel : Mambo,Simulated-System\n"));
        assert!(info.is_pseries() && info.is_mambo() && info.vendor() == Vendor::Power);
    }

    #[test]
    fn flags_match_whole_words() {
        let info = CpuInfo::parse("flags : fpu ibs_x perfctr_core");
        assert!(info.has_flag("perfctr_core") && !info.has_flag("ibs"));
    }

    proptest! {
        #[test]
        fn any_pvr_reads_back(pvr: u32, before in "[^:]*") {
            let text = format!("{before}\nrevision\t: 1.0 (pvr {:04x} {:04x})\n", pvr >> 16, pvr & 0xffff);
            prop_assert_eq!(CpuInfo::parse(&text).pvr(), Some(Pvr(pvr)));
        }

        #[test]
        fn other_revisions_are_not_power(revision in "[^(]*") {
            prop_assert_eq!(CpuInfo::parse(&format!("revision : {revision}")).pvr(), None);
        }
    }
}
