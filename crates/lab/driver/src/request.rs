//! From the names of machines and kernels to the guests that are booted.

use crate::fetch::qemu::Qemu;
use crate::fetch::tools;
use crate::kernel::HOST;
use crate::series::split_variant;
use crate::{Arch, Kernel, Machine, NotServed, Options, Series, Setup, Supply, Usage, machines};
use anyhow::{Result, bail, ensure};
use std::path::Path;

/// The name that stands for every machine.
pub const ALL_MACHINES: &str = "all";

/// The guests that a user asks for: each of these machines with each of these kernels that it can
/// boot.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Names of machines, or [`ALL_MACHINES`]. With none, the default machines.
    pub machines: Vec<String>,
    /// Series, builds, paths or `host`. With none, each architecture's default series.
    pub kernels: Vec<String>,
    /// A kernel to compare with. Each machine that can boot both then has two guests, of which this
    /// one's is the first.
    pub baseline: Option<String>,
    /// What is added to the baseline's command line, if not the same as to the other kernel's.
    pub baseline_append: Option<String>,
    /// Changes to each guest.
    pub options: Options,
}

/// Fetches QEMU, the default kernels and the host architecture's tools, for a caller that has other
/// work meanwhile.
pub fn fetch_defaults() -> Result<()> {
    Qemu::find(Arch::HOST)?;
    Arch::ALL.iter().try_for_each(|arch| Kernel::default_for(*arch).map(drop))?;
    tools::files(Arch::HOST).map(drop)
}

fn known_series() -> String {
    let of = |arch: &Arch| {
        let names: Vec<&str> = Series::of(*arch).map(|series| series.name.as_str()).collect();
        format!("{} machines take {}", arch.table().title, names.join(", "))
    };
    let listed: Vec<String> = Arch::ALL.iter().map(of).collect();
    format!("{}; or any later series or build in Debian's index", listed.join("; "))
}

/// The kernels that one word of `--kernel` stands for, of these architectures. A series has one for
/// each that Debian serves.
fn kernels_named(word: &str, arches: &[Arch]) -> Result<Vec<Kernel>> {
    let is_listed = crate::all_series().iter().any(|series| series.narrowed_to(word).is_some());
    let is_numeric = split_variant(word).0.chars().all(|c| c.is_ascii_digit() || c == '.');
    let is_version = is_numeric && (is_listed || !Path::new(word).exists());
    if !is_version {
        let kernel = if word == HOST {
            Kernel::of_host()?
        } else if word.starts_with("http://") || word.starts_with("https://") {
            Kernel::from_url(word)?
        } else {
            Kernel::at(Path::new(word))?
        };
        let fits = arches.contains(&kernel.arch);
        ensure!(
            fits,
            Usage(format!(
                "no chosen machine can boot the kernel {word}, which is for {}",
                kernel.arch.name()
            ))
        );
        return Ok(vec![kernel]);
    }
    let exists = Arch::ALL.iter().any(|arch| Series::named(*arch, word).is_some());
    ensure!(exists, Usage(format!("the lab has no kernel series {word}; {}", known_series())));
    let (mut kernels, mut why_not) = (Vec::new(), known_series());
    for series in arches.iter().filter_map(|arch| Series::named(*arch, word)) {
        match Kernel::of_series(&series) {
            Ok(kernel) => kernels.push(kernel),
            Err(error) if error.is::<NotServed>() => why_not = error.to_string(),
            Err(error) => return Err(error),
        }
    }
    ensure!(
        !kernels.is_empty(),
        Usage(format!("no chosen machine can boot the kernel {word}; {why_not}"))
    );
    Ok(kernels)
}

impl Request {
    fn names(&self, machine: &Machine) -> bool {
        self.machines.contains(&machine.name)
    }

    /// The chosen machines. Of those that were not named, a fault or a condition leaves only the
    /// ones that can have it.
    fn chosen_machines(&self) -> Result<Vec<&'static Machine>> {
        if let Some(unknown) = self
            .machines
            .iter()
            .find(|name| *name != ALL_MACHINES && Machine::named(name).is_none())
        {
            bail!(Usage(format!("the lab has no machine {unknown}")));
        }
        let wants_all = self.machines.iter().any(|name| name == ALL_MACHINES);
        let is_implied =
            |machine: &Machine| wants_all || (self.machines.is_empty() && machine.default);
        let mut chosen: Vec<&Machine> = machines()
            .iter()
            .filter(|machine| self.names(machine) || is_implied(machine))
            .collect();
        if let Some(fault) = self.options.fault {
            chosen.retain(|machine| self.names(machine) || machine.can_have(fault));
            if let Some(machine) = chosen.iter().find(|machine| !machine.is_modelled()) {
                bail!(Usage(format!("{} has no model that could misbehave", machine.name)));
            }
            let able: Vec<&str> = machines()
                .iter()
                .filter(|machine| machine.can_have(fault))
                .map(|machine| &*machine.name)
                .collect();
            let complaint = format!(
                "the fault {} applies to none of the chosen machines, only to {}",
                fault.name(),
                able.join(", ")
            );
            ensure!(chosen.iter().any(|machine| machine.can_have(fault)), Usage(complaint));
            for machine in chosen.iter().filter(|machine| !machine.can_have(fault)) {
                report::note!(
                    "lab: {} has no unit that the fault {} applies to, and runs without it",
                    machine.name,
                    fault.name()
                );
            }
        }
        for condition in &self.options.conditions {
            let lacking: Vec<&str> = chosen
                .iter()
                .filter(|machine| !machine.allows(*condition))
                .map(|machine| &*machine.name)
                .collect();
            ensure!(
                lacking.len() < chosen.len(),
                Usage(format!("the condition {condition} applies to none of the chosen machines"))
            );
            if !lacking.is_empty() {
                report::note!(
                    "lab: the condition {condition} does not apply to {}",
                    lacking.join(", ")
                );
            }
        }
        // A machine that was not named, and can have none of the conditions, would show nothing
        // new.
        let conditions = &self.options.conditions;
        let has_one = |machine: &Machine| {
            conditions.is_empty() || conditions.iter().any(|condition| machine.allows(*condition))
        };
        chosen.retain(|machine| self.names(machine) || has_one(machine));
        Ok(chosen)
    }

    fn chosen_kernels(&self, arches: &[Arch]) -> Result<Vec<Kernel>> {
        if self.kernels.is_empty() {
            return arches.iter().map(|arch| Kernel::default_for(*arch)).collect();
        }
        let mut kernels: Vec<Kernel> = Vec::new();
        for (index, word) in self.kernels.iter().enumerate() {
            if self.kernels[..index].contains(word) {
                continue;
            }
            for mut kernel in kernels_named(word, arches)? {
                // Two images called bzImage must not share one report file.
                if kernels
                    .iter()
                    .any(|other| (other.arch, &other.label) == (kernel.arch, &kernel.label))
                {
                    kernel.label += &format!("-{}", index + 1);
                }
                kernels.push(kernel);
            }
        }
        Ok(kernels)
    }

    /// For each architecture that has both, the baseline and then the kernel under test.
    fn beside_baseline(&self, word: &str, arches: &[Arch]) -> Result<Vec<Kernel>> {
        let baselines = kernels_named(word, arches)?;
        let arches: Vec<Arch> = baselines.iter().map(|kernel| kernel.arch).collect();
        let mut pairs = Vec::new();
        for kernel in self.chosen_kernels(&arches)? {
            let Some(mut baseline) =
                baselines.iter().find(|other| other.arch == kernel.arch).cloned()
            else {
                continue;
            };
            let has_own_options =
                self.baseline_append.as_ref().is_some_and(|it| *it != self.options.append);
            let is_the_same = baseline.is_same_as(&kernel) && !has_own_options;
            ensure!(
                !is_the_same,
                Usage(format!(
                    "the baseline {word} and the kernel {} have the same image and modules: was \
                     it rebuilt?",
                    kernel.argument
                ))
            );
            baseline.is_baseline = true;
            if baseline.label == kernel.label {
                baseline.label += "-baseline";
            }
            pairs.extend([baseline, kernel]);
        }
        Ok(pairs)
    }

    /// Fetches and builds what the guests need.
    pub fn prepare(&self, supply: &dyn Supply) -> Result<Vec<Setup>> {
        let machines = self.chosen_machines()?;
        let mut arches: Vec<Arch> = machines.iter().map(|machine| machine.arch()).collect();
        arches.dedup();
        let kernels = match &self.baseline {
            Some(word) => self.beside_baseline(word, &arches)?,
            None => self.chosen_kernels(&arches)?,
        };
        let mut guests = Vec::new();
        for machine in machines {
            let mut own: Vec<&Kernel> =
                kernels.iter().filter(|kernel| kernel.arch == machine.arch()).collect();
            let complaint =
                format!("{} can boot none of the chosen kernels; {}", machine.name, known_series());
            ensure!(!own.is_empty() || !self.names(machine), Usage(complaint));
            if let Some(kernel) = own.iter().find(|kernel| machine.nested && !kernel.may_have_kvm())
            {
                let complaint = format!(
                    "{} comes without KVM's modules, which {} needs",
                    kernel.label, machine.name
                );
                ensure!(!self.names(machine), Usage(complaint));
                own.retain(|kernel| kernel.may_have_kvm() && self.baseline.is_none());
            }
            guests.extend(own.into_iter().map(|kernel| (machine, kernel.clone())));
        }
        let options = Options { needs_plugin: self.baseline.is_some(), ..self.options.clone() };
        let mut setups = Setup::prepare(guests, &options, supply)?;
        for setup in setups.iter_mut().filter(|setup| setup.kernel.is_baseline) {
            setup.options.append =
                self.baseline_append.clone().unwrap_or(self.options.append.clone());
        }
        Ok(setups)
    }
}
