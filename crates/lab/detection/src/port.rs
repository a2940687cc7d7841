//! What is built and measured for each architecture.

use anyhow::Result;
use lab::{Arch, Usage};

/// The facts about one architecture.
#[derive(Debug)]
pub struct Port {
    pub arch: Arch,
    /// The kernel's `ARCH`.
    pub kernel_arch: &'static str,
    /// The target of `make` that gives something to boot.
    pub image: &'static str,
    /// The files that the project's figures are about, beyond [`CORE_FILES`].
    drivers: &'static [&'static str],
    /// The folders and files that `cover` measures.
    pub profiled: &'static [&'static str],
}

pub const CORE_FILES: [&str; 4] = [
    "kernel/events/core.c",
    "kernel/events/ring_buffer.c",
    "kernel/events/callchain.c",
    "kernel/events/hw_breakpoint.c",
];

pub const X86_64: Port = Port {
    arch: Arch::X86_64,
    kernel_arch: "x86",
    image: "vmlinux",
    drivers: &[
        "arch/x86/events/core.c",
        "arch/x86/events/amd/core.c",
        "arch/x86/events/amd/ibs.c",
        "arch/x86/events/amd/lbr.c",
        "arch/x86/events/amd/brs.c",
        "arch/x86/events/amd/uncore.c",
        "arch/x86/events/intel/core.c",
        "arch/x86/events/intel/ds.c",
        "arch/x86/events/intel/lbr.c",
        "arch/x86/events/intel/bts.c",
        "arch/x86/events/intel/cstate.c",
        "arch/x86/events/intel/uncore.c",
        "arch/x86/events/intel/uncore_discovery.c",
        "arch/x86/events/intel/uncore_snb.c",
        "arch/x86/events/intel/uncore_snbep.c",
        "arch/x86/events/rapl.c",
        "arch/x86/events/msr.c",
        "arch/x86/kvm/pmu.c",
        "arch/x86/kvm/svm/pmu.c",
    ],
    profiled: &[
        "kernel/events",
        "arch/x86/events",
        "arch/x86/events/amd",
        "arch/x86/events/intel",
        "arch/x86/kvm/pmu.c",
        "arch/x86/kvm/svm/pmu.c",
    ],
};

const AARCH64: Port = Port {
    arch: Arch::Aarch64,
    kernel_arch: "arm64",
    image: "Image",
    drivers: &[
        "drivers/perf/arm_pmu.c",
        "drivers/perf/arm_pmuv3.c",
        "arch/arm64/kernel/hw_breakpoint.c",
        "arch/arm64/kvm/pmu-emul.c",
        "arch/arm64/kvm/pmu.c",
    ],
    profiled: &[
        "kernel/events",
        "drivers/perf",
        "arch/arm64/kernel/hw_breakpoint.c",
        "arch/arm64/kvm/pmu-emul.c",
        "arch/arm64/kvm/pmu.c",
    ],
};

const PPC64LE: Port = Port {
    arch: Arch::Ppc64le,
    kernel_arch: "powerpc",
    image: "vmlinux",
    drivers: &[
        "arch/powerpc/perf/core-book3s.c",
        "arch/powerpc/perf/isa207-common.c",
        "arch/powerpc/perf/power9-pmu.c",
        "arch/powerpc/perf/power10-pmu.c",
    ],
    profiled: &["kernel/events", "arch/powerpc/perf"],
};

const ALL: [&Port; 3] = [&X86_64, &AARCH64, &PPC64LE];

impl Port {
    pub fn of(arch: Arch) -> Result<&'static Self> {
        let found = ALL.into_iter().find(|port| port.arch == arch);
        Ok(found.ok_or_else(|| Usage(format!("no kernel is built for {}", arch.name())))?)
    }

    /// The files that the project's figures are about.
    pub fn main_files(&self) -> impl Iterator<Item = &'static str> + use<> {
        CORE_FILES.into_iter().chain(self.drivers.iter().copied())
    }

    /// One of the programs of the compiler, such as `gcov`.
    pub fn tool(&self, name: &str) -> String {
        self.arch.gnu_triplet().map_or(name.into(), |triplet| format!("{triplet}-{name}"))
    }
}

/// A file's place in tables: the main files come first.
pub fn rank(file: &str) -> usize {
    ALL.iter()
        .flat_map(|port| port.main_files())
        .position(|main| main == file)
        .unwrap_or(usize::MAX)
}
