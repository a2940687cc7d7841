//! The core PMU, and the CPUs that have it.

use crate::{Gate, Host, Pmu, Remedy, Unmet, path};
use cpuinfo::{Cpuid, Midr, Vendor};
use event::Attr;
use report::Lack;

/// Core PMUs that cover every CPU: that of most architectures, and s390's. Any other names its CPUs
/// in a `cpus` file.
const UNIFORM: [&str; 2] = ["cpu", "cpum_cf"];
/// `PERF_PMU_TYPE_SHIFT`.
const PMU_TYPE_SHIFT: u32 = 32;

/// The parameter without which an Arm kernel has no NMI, and so a watchdog that needs no counter.
pub(crate) const PSEUDO_NMI: &str = "irqchip.gicv3_pseudo_nmi=";

impl Host {
    /// The PMUs can be seen. A kernel that has perf events always has the `software` PMU.
    pub fn sysfs(&self) -> Gate {
        let has_perf_events =
            self.paranoid().is_some() || self.allows(crate::Access::OwnTask).is_ok();
        if self.pmus.is_empty() && has_perf_events {
            return Err(Unmet::new(
                format!("sysfs is not mounted, or hides /{}", path::PMUS),
                "mount sysfs on /sys",
            ));
        }
        Ok(())
    }

    /// Every core PMU: on a hybrid processor, one for each kind of core, with Intel's big cores
    /// first.
    pub fn core_pmus(&self) -> Vec<&Pmu> {
        let is_core = |pmu: &&Pmu| {
            UNIFORM.contains(&pmu.name.as_str())
                || pmu.name.starts_with("cpu_")
                || pmu.names_its_cpus
        };
        let mut found: Vec<&Pmu> = self.pmus.iter().filter(is_core).collect();
        found.sort_by_key(|pmu| !matches!(pmu.name.as_str(), "cpu" | "cpu_core"));
        found
    }

    /// The core PMU; on a hybrid processor, that of a kind of core that we may run on.
    pub fn core_pmu(&self) -> Result<&Pmu, Unmet> {
        let all = self.core_pmus();
        if let Some(pmu) = all
            .iter()
            .find(|pmu| UNIFORM.contains(&pmu.name.as_str()) || self.cpu_for(pmu).is_some())
        {
            return Ok(pmu);
        }
        self.sysfs()?;
        if self.pmus.is_empty() && self.read(path::CPUINFO).is_some() {
            // Without perf events, no PMU of the machine's would help.
            self.allows(crate::Access::OwnTask)?;
        }
        Err(match all.first() {
            Some(pmu) => Unmet::new(
                format!("the process may run on no CPU of {}", pmu.name),
                "allow it one of them",
            ),
            None if self.is_guest() => Unmet::new(
                "the hypervisor exposes no PMU",
                Remedy::outside_the_lab(
                    Lack::Hardware,
                    "turn on the guest's virtual PMU, or use `cargo xtask lab`",
                ),
            ),
            None => Unmet::new(
                "the kernel registered no core PMU",
                "look for `Performance Events` in the kernel log",
            ),
        })
    }

    /// The other kinds of core that we may run on, each with one of its CPUs. A row runs on one
    /// kind.
    pub fn other_kinds_of_core(&self) -> Vec<(&Pmu, usize)> {
        let tested = self.core_pmu().ok();
        let others = self.core_pmus().into_iter().filter(|pmu| Some(*pmu) != tested);
        others.filter_map(|pmu| Some((pmu, self.cpu_for(pmu)?))).collect()
    }

    /// The machine as it looks to a process that may use only the CPUs of `pmu`.
    pub fn confined_to(&self, pmu: &Pmu) -> Self {
        let mut confined = self.clone();
        confined.probes.allowed_cpus = Some(self.cpus_for(pmu));
        if let Some(cpu) = self.cpu_for(pmu).filter(|_| self.is_live) {
            confined.probes.cpuid =
                affinity::visit(cpu, Cpuid::read).unwrap_or(confined.probes.cpuid);
        }
        confined
    }

    /// Where there are several kinds of core, keeps the caller to the one that is tested. Its
    /// events count on no other.
    pub fn keep_to_tested_cores(&self) {
        if let Some(pmu) =
            self.core_pmu().ok().filter(|_| self.is_live && self.core_pmus().len() > 1)
        {
            // A row that cannot stay there finds that its event did not run, and is inconclusive.
            let _ = affinity::keep_to(&self.cpus_for(pmu));
        }
    }

    /// A generic hardware event of [`Host::core_pmu`]. Where there are several, the kernel must be
    /// told which.
    pub fn generic_event(&self, config: u64) -> Attr {
        match self.core_pmu() {
            Ok(pmu) if self.core_pmus().len() > 1 => {
                Attr::hardware(u64::from(pmu.kind) << PMU_TYPE_SHIFT | config)
            }
            _ => Attr::hardware(config),
        }
    }

    /// Whether the NMI watchdog is on.
    pub fn watchdog_is_on(&self) -> bool {
        self.read(path::WATCHDOG).is_some_and(|value| value != "0")
    }

    /// Whether it is on and may hold a counter. That of 64-bit POWER runs on a timer.
    pub fn watchdog_holds_a_counter(&self) -> bool {
        let has_pseudo_nmi = || self.command_line.contains(PSEUDO_NMI);
        let uses_the_pmu =
            self.cpu.vendor() != Vendor::Power && (self.cpu.midr().is_none() || has_pseudo_nmi());
        self.watchdog_is_on() && uses_the_pmu && self.core_pmu().is_ok()
    }

    pub(crate) fn siblings_file(&self) -> Option<String> {
        Some(format!(
            "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list",
            self.test_cpu()?
        ))
    }

    /// Whether the core of [`Host::test_cpu`] has several threads. `None` if that is unknown, as
    /// when SMT is turned off.
    pub fn has_smt(&self) -> Option<bool> {
        let siblings = affinity::parse_list(&self.read(&self.siblings_file()?)?)?;
        let may_have_more = self.read(path::SMT).is_some_and(|control| !control.starts_with("not"));
        if siblings.len() > 1 { Some(true) } else { (!may_have_more).then_some(false) }
    }

    /// The identity of an Arm CPU, which differs between big and little cores.
    pub fn midr_of(&self, cpu: usize) -> Option<Midr> {
        Midr::of_cpu(&self.read(path::CPUINFO)?, cpu)
    }

    /// That of [`Host::test_cpu`], or if that is unknown of the first CPU.
    pub fn midr(&self) -> Option<Midr> {
        let first = self.cpu.midr()?;
        Some(self.test_cpu().and_then(|cpu| self.midr_of(cpu)).unwrap_or(first))
    }

    /// The CPU for rows that pin themselves: the first usable one that has the core PMU, if there
    /// is such a PMU.
    pub fn test_cpu(&self) -> Option<usize> {
        self.core_pmu()
            .map_or_else(|_| self.usable_cpus().first().copied(), |pmu| self.cpu_for(pmu))
    }

    fn cpus_for(&self, pmu: &Pmu) -> Vec<usize> {
        let own = pmu.names_its_cpus.then(|| pmu.cpus("cpus")).flatten();
        self.usable_cpus()
            .into_iter()
            .filter(|cpu| own.as_ref().is_none_or(|own| own.contains(cpu)))
            .collect()
    }

    fn cpu_for(&self, pmu: &Pmu) -> Option<usize> {
        self.cpus_for(pmu).first().copied()
    }
}
