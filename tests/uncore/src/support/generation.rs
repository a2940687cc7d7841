//! The boxes of any Intel uncore, by the processor's model and the name that the driver gives their
//! kind.

use harness::prelude::*;
use msr_dev::Msr;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The PMUs of one kind of box, such as `uncore_cha_0` and `uncore_cha_1`, or just `uncore_pcu`.
pub fn boxes<'a>(host: &'a Host, kind: &str) -> Vec<&'a Pmu> {
    let name = format!("uncore_{kind}");
    let is_of_it = |pmu: &&Pmu| match pmu.name.strip_prefix(&name) {
        Some(rest) => rest.is_empty() || rest.trim_start_matches('_').parse::<u32>().is_ok(),
        None => false,
    };
    host.pmus.iter().filter(is_of_it).collect()
}

pub fn first_box(kind: &str) -> Result<&'static Pmu> {
    boxes(host::current(), kind).first().copied().context("the PMU has gone")
}

/// An event of a box, with both times.
pub fn event_of(pmu: &Pmu, config: u64) -> Result<Attr> {
    // Reloading the driver may give the PMU a new type.
    let kind = pmu.read("type").context("the PMU has gone")?.parse()?;
    Ok(Attr::new(kind, config).read_format(format::TIMES))
}

/// A CPU of each package that has the box.
pub fn packages_with(pmu: &Pmu) -> Result<Vec<Target>> {
    let probe = event_of(pmu, 0)?.with(flag::DISABLED);
    // Older kernels also list the CPUs of packages that lack it.
    let mut targets = Vec::from_iter(pmu.cpus("cpumask").into_iter().flatten().map(Target::cpu));
    targets.retain(|target| probe.open(*target).is_ok());
    ensure!(!targets.is_empty(), "no CPU of the cpumask of {} takes an event", pmu.name);
    Ok(targets)
}

/// The processor is this model, and the driver has found its uncore.
pub fn uncore_of(host: &Host, model: u32) -> Gate {
    intel_model(host, model)?;
    host.sysfs()?;
    let is_there = host.pmus.iter().any(|pmu| pmu.name.starts_with("uncore_"));
    let remedy = Remedy::in_the_lab(Lack::Other, "modprobe intel-uncore; or", "--machine all");
    require(is_there, "the kernel registered no box of the uncore", remedy)
}

/// And that has this kind of box.
pub fn has_boxes(host: &Host, model: u32, kind: &str) -> Gate {
    uncore_of(host, model)?;
    require(
        !boxes(host, kind).is_empty(),
        format!("the driver registered no {kind} box"),
        "check that firmware does not hide the device, or boot a newer kernel",
    )
}

/// A register that root can read behind the driver's back.
#[derive(Clone, Copy, Debug)]
pub enum Register {
    Msr(u32),
    /// The 64 bits at an offset in the first PCI function with a device id.
    Pci(u16, u64),
}

const INTEL: u16 = 0x8086;

impl Register {
    pub fn can_be_read(host: &Host, register: Self) -> Gate {
        system_wide(host)?;
        root(host)?;
        match register {
            Self::Msr(_) => msr_reads(host),
            Self::Pci(..) => require(
                !host.is_live || register.read(0).is_ok(),
                "the box's PCI function is hidden, or its registers are out of reach",
                "boot without pci=nommconf",
            ),
        }
    }

    /// An MSR is read on `cpu`.
    pub fn read(self, cpu: usize) -> Result<u64> {
        match self {
            Self::Msr(number) => Ok(Msr::open(cpu)?.read(number)?),
            Self::Pci(device, offset) => {
                let functions = host::current().pci_functions(INTEL, device);
                let function = functions.first().context("the PCI function has gone")?;
                let mut bytes = [0; 8];
                File::open(function.join("config"))?.read_exact_at(&mut bytes, offset)?;
                Ok(u64::from_le_bytes(bytes))
            }
        }
    }
}
