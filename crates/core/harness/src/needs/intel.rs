//! Intel's cores, whose events and recorders differ from one generation to the next.

use crate::needs::gate::{require, use_the_lab};
use crate::needs::processor::core_pmu;
use cpuinfo::Vendor;
use host::{Gate, Host};

/// The cores whose events the rows know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntelCore {
    /// The fourth generation of Core.
    Haswell,
    /// The fifth.
    Broadwell,
    /// Skylake, and its successors up to Comet Lake and Cooper Lake.
    Skylake,
    /// Ice Lake, Tiger Lake and Rocket Lake.
    IceLake,
    /// Sapphire Rapids, Emerald Rapids, and the big cores of Alder Lake and Raptor Lake.
    GoldenCove,
    /// The small cores of those two.
    Gracemont,
    /// Granite Rapids, and the big cores of Meteor Lake.
    RedwoodCove,
    /// Sierra Forest, Grand Ridge, and the small cores of Meteor Lake.
    Crestmont,
    /// The big cores of Lunar Lake and Arrow Lake.
    LionCove,
    /// Their small ones.
    Skymont,
}

impl IntelCore {
    /// The core that rows run on, if it is one of these.
    pub fn of(host: &Host) -> Option<Self> {
        let (6, model) =
            host.cpu.family_and_model().filter(|_| host.cpu.vendor() == Vendor::Intel)?
        else {
            return None;
        };
        Some(match (model, host.core_pmu().ok()?.name.as_str()) {
            (0x3c | 0x3f | 0x45 | 0x46, _) => Self::Haswell,
            (0x3d | 0x47 | 0x4f | 0x56, _) => Self::Broadwell,
            (0x4e | 0x55 | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6, _) => Self::Skylake,
            (0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7, _) => Self::IceLake,
            (0x8f | 0xcf, _) | (0x97 | 0x9a | 0xb7 | 0xba | 0xbf, "cpu_core") => Self::GoldenCove,
            (0x97 | 0x9a | 0xb7 | 0xba | 0xbf, "cpu_atom") => Self::Gracemont,
            (0xad | 0xae, _) | (0xaa | 0xac | 0xb5, "cpu_core") => Self::RedwoodCove,
            (0xaf | 0xb6, _) | (0xaa | 0xac | 0xb5, "cpu_atom") => Self::Crestmont,
            (0xbd | 0xc5 | 0xc6, "cpu_core") => Self::LionCove,
            (0xbd | 0xc5 | 0xc6, "cpu_atom") => Self::Skymont,
            _ => return None,
        })
    }

    fn lab_machine(self) -> &'static str {
        match self {
            Self::Haswell => "haswell",
            Self::Skylake => "skylake",
            Self::IceLake => "icelake",
            Self::RedwoodCove => "graniterapids",
            Self::Crestmont => "sierraforest",
            Self::LionCove | Self::Skymont => "lunarlake",
            Self::Broadwell => "broadwell",
            Self::GoldenCove => "sapphirerapids",
            Self::Gracemont => "alderlake",
        }
    }
}

/// Rows run on one of these cores, whether or not the kernel knows it.
pub fn intel_silicon(host: &Host, cores: &[IntelCore]) -> Gate {
    let names: Vec<String> = cores.iter().map(|core| format!("{core:?}")).collect();
    let machine = cores.first().map_or("sapphirerapids", |core| core.lab_machine());
    let is_wanted = IntelCore::of(host).is_some_and(|core| cores.contains(&core));
    require(
        is_wanted,
        format!("the row is for Intel's {}", names.join(", ")),
        use_the_lab(machine),
    )?;
    core_pmu(host)
}

/// Rows run on one of these cores, and the kernel has a driver for its own events.
pub fn intel_core(host: &Host, cores: &[IntelCore]) -> Gate {
    intel_silicon(host, cores)?;
    known_to_the_kernel(host)
}

/// The processor is this model of Intel's family 6, with no hypervisor between.
pub fn intel_model(host: &Host, model: u32) -> Gate {
    let is_it =
        host.cpu.vendor() == Vendor::Intel && host.cpu.family_and_model() == Some((6, model));
    require(is_it, format!("the row is for Intel's model {model:#x}"), use_the_lab("all"))?;
    require(!host.is_guest(), "a hypervisor may offer less than the model has", use_the_lab("all"))
}

/// The kernel has tables for this processor, and does not drive it as a generic one that is newer
/// than itself.
pub fn known_to_the_kernel(host: &Host) -> Gate {
    let is_generic =
        host.core_pmu()?.read("caps/pmu_name").is_some_and(|name| name.starts_with("generic_arch"));
    require(
        !is_generic,
        "the kernel knows only this processor's architectural events",
        "boot a newer kernel",
    )
}
