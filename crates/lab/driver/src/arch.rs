//! The guests' architectures. All that the lab knows of one is in its table.

use object::{Architecture, elf};
use serde::Deserialize;

/// A guest architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit little-endian POWER.
    Ppc64le,
    /// 64-bit Arm.
    Aarch64,
}

/// Whether QEMU can start an ELF vmlinux as a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vmlinux {
    Starts,
    /// Only through a PVH entry point.
    NeedsPvh,
    /// QEMU would run it as bare-metal code.
    DoesNotStart,
}

/// The facts about one architecture.
pub(crate) struct Table {
    /// As `uname -m` has it.
    pub name: &'static str,
    /// As messages have it.
    pub title: &'static str,
    pub rust_target: &'static str,
    /// The prefix of its cross compiler; `None` for the host's own architecture.
    pub gnu_triplet: Option<&'static str>,
    pub debian: &'static str,
    /// The end of the release string of Debian's plain kernels.
    pub kernel_flavour: &'static str,
    /// Debian's other builds: the word for each, as in `--kernel 7.3-rt`, and how its release
    /// strings end.
    pub variants: &'static [(&'static str, &'static str)],
    /// What the ELF header of a vmlinux says.
    pub elf: Architecture,
    /// The same as the header has it.
    pub e_machine: elf::Machine,
    /// The offset and the magic number by which each kind of boot image is known.
    pub image_magic: Option<(usize, &'static [u8])>,
    /// Where a build tree has its boot image.
    pub image_in_tree: Option<&'static str>,
    pub vmlinux: Vmlinux,
    /// The name of the core PMU on the lab's machines.
    pub core_pmu: &'static str,
    pub emulator: &'static str,
    pub emulator_package: &'static str,
    /// The kernel's names for the first and the second serial port.
    pub console: &'static str,
    /// The kernel's option for that device.
    pub console_option: &'static str,
    /// QEMU's debug console as `earlycon` takes it, if the board has one.
    pub early_console: Option<&'static str>,
    pub link: &'static str,
}

const X86_64: Table = Table {
    name: "x86_64",
    title: "x86",
    rust_target: "x86_64-unknown-linux-gnu",
    gnu_triplet: None,
    debian: "amd64",
    kernel_flavour: "amd64",
    variants: &[("cloud", "cloud-amd64"), ("rt", "rt-amd64")],
    elf: Architecture::X86_64,
    e_machine: elf::EM_X86_64,
    image_magic: Some((0x202, b"HdrS")),
    image_in_tree: Some("arch/x86/boot/bzImage"),
    vmlinux: Vmlinux::NeedsPvh,
    core_pmu: "cpu",
    emulator: "qemu-system-x86_64",
    emulator_package: "qemu-system-x86",
    console: "ttyS0",
    console_option: "CONFIG_SERIAL_8250_CONSOLE",
    early_console: Some("uart8250,io,0xe9"),
    link: "ttyS1",
};

const PPC64LE: Table = Table {
    name: "ppc64le",
    title: "POWER",
    rust_target: "powerpc64le-unknown-linux-gnu",
    gnu_triplet: Some("powerpc64le-linux-gnu"),
    debian: "ppc64el",
    kernel_flavour: "powerpc64le",
    variants: &[],
    elf: Architecture::PowerPc64,
    e_machine: elf::EM_PPC64,
    image_magic: None,
    image_in_tree: None,
    vmlinux: Vmlinux::Starts,
    core_pmu: "cpu",
    emulator: "qemu-system-ppc64",
    emulator_package: "qemu-system-ppc",
    console: "hvc0",
    console_option: "CONFIG_HVC_CONSOLE",
    early_console: None,
    link: "hvc1",
};

const AARCH64: Table = Table {
    name: "aarch64",
    title: "Arm",
    rust_target: "aarch64-unknown-linux-gnu",
    gnu_triplet: Some("aarch64-linux-gnu"),
    debian: "arm64",
    kernel_flavour: "arm64",
    variants: &[("16k", "arm64-16k"), ("cloud", "cloud-arm64"), ("rt", "rt-arm64")],
    elf: Architecture::Aarch64,
    e_machine: elf::EM_AARCH64,
    image_magic: Some((0x38, b"ARMd")),
    image_in_tree: Some("arch/arm64/boot/Image"),
    vmlinux: Vmlinux::DoesNotStart,
    core_pmu: "armv8_pmuv3",
    emulator: "qemu-system-aarch64",
    emulator_package: "qemu-system-arm",
    console: "ttyAMA0",
    console_option: "CONFIG_SERIAL_AMBA_PL011_CONSOLE",
    early_console: None,
    link: "ttyAMA1",
};

impl Arch {
    /// What the plugin is told, if it only watches this architecture's PMU.
    pub(crate) fn watched(self) -> Option<lab_link::Watched> {
        match self {
            Self::X86_64 => None,
            Self::Ppc64le => Some(lab_link::Watched::Power),
            Self::Aarch64 => Some(lab_link::Watched::Arm),
        }
    }
    /// Every architecture.
    pub const ALL: &[Self] = &[Self::X86_64, Self::Ppc64le, Self::Aarch64];
    /// That of the machine which the lab itself runs on.
    pub const HOST: Self = Self::X86_64;

    pub(crate) fn table(self) -> &'static Table {
        match self {
            Self::X86_64 => &X86_64,
            Self::Ppc64le => &PPC64LE,
            Self::Aarch64 => &AARCH64,
        }
    }

    /// The name that `uname` gives it.
    pub fn name(self) -> &'static str {
        self.table().name
    }

    /// The name that messages give it.
    pub fn title(self) -> &'static str {
        self.table().title
    }

    /// Rust's name for it.
    pub fn target(self) -> &'static str {
        self.table().rust_target
    }

    /// The prefix of its cross compiler, unless it is the host's own architecture.
    pub fn gnu_triplet(self) -> Option<&'static str> {
        self.table().gnu_triplet
    }

    /// Debian's name for it.
    pub fn debian(self) -> &'static str {
        self.table().debian
    }
}
