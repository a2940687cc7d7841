//! Turns `--machine` and `--kernel` into guests.

use crate::Usage;
use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use lab::{Arch, Kernel, Machine, Series, Setup, Tuning};
use lab_link::Fault;
use std::path::Path;
use std::time::Duration;

const ALL: &str = "all";

fn machine_names() -> PossibleValuesParser {
    PossibleValuesParser::new(lab::machines().iter().map(|machine| machine.name.as_str()).chain([ALL]))
}

#[derive(Debug, Args)]
pub struct Guests {
    /// A machine to boot [default: zen4, snowridge and power10]
    #[arg(long = "machine", value_name = "NAME", value_parser = machine_names())]
    pub machines: Vec<String>,
    /// A kernel series, a bzImage or vmlinux, or a build tree [default: the newest series]
    #[arg(long = "kernel", value_name = "SERIES|IMAGE|BUILD_TREE")]
    pub kernels: Vec<String>,
    /// More for the kernel's command line
    #[arg(long, value_name = "TEXT")]
    pub append: Option<String>,
    /// Make the models misbehave, to see rows go red
    #[arg(long, value_name = "NAME")]
    pub fault: Option<Fault>,
    /// How long a guest may stay silent, booting or in one row
    #[arg(long, value_name = "SECONDS", default_value_t = Tuning::default().patience.as_secs())]
    pub timeout: u64,
}

/// A kernel that has been named, but not downloaded yet.
enum Choice {
    Series(Series),
    Local(Kernel),
}

impl Choice {
    /// A series has one choice for each architecture that has it.
    fn all_for(word: &str) -> Result<Vec<Self>> {
        let series: Vec<Self> =
            lab::all_series().iter().filter_map(|series| series.narrowed_to(word)).map(Self::Series).collect();
        let looks_like_a_series = word.chars().all(|c| c.is_ascii_digit() || c == '.') && !Path::new(word).exists();
        ensure!(
            !series.is_empty() || !looks_like_a_series,
            Usage(format!("the lab has no kernel series {word}; {}", known_series()))
        );
        Ok(if series.is_empty() { vec![Self::Local(Kernel::at(Path::new(word))?)] } else { series })
    }

    fn arch(&self) -> Arch {
        match self {
            Self::Series(series) => series.arch,
            Self::Local(kernel) => kernel.arch,
        }
    }

    fn kernel(&self) -> Result<Kernel> {
        match self {
            Self::Series(series) => Kernel::of_series(series),
            Self::Local(kernel) => Ok(kernel.clone()),
        }
    }
}

fn known_series() -> String {
    let of = |arch| {
        lab::all_series()
            .iter()
            .filter(|series| series.arch == arch)
            .map(|series| series.name.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    };
    format!("x86 machines take {}, and POWER machines {}", of(Arch::X86_64), of(Arch::Ppc64le))
}

/// Keeps an argument one word of a shell command.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "/._+-=:,".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The command that runs one row again in the same guest.
pub fn rerun(setup: &Setup, id: &str) -> String {
    let Setup { machine, kernel, tuning, .. } = setup;
    let filter = if id.starts_with("lab::") { String::new() } else { format!(" {id}") };
    let fault = tuning.fault.map(|fault| format!(" --fault {}", fault.name())).unwrap_or_default();
    let append = if tuning.append.is_empty() { String::new() } else { format!(" --append {}", quoted(&tuning.append)) };
    format!("cargo xtask lab{filter} --machine {} --kernel {}{fault}{append}", machine.name, quoted(&kernel.argument))
}

impl Guests {
    fn is_named(&self, machine: &Machine) -> bool {
        self.machines.contains(&machine.name)
    }

    /// Each chosen machine with each chosen kernel that it can boot, fetched and built.
    pub fn prepare(&self) -> Result<Vec<Setup>> {
        let everything = self.machines.iter().any(|name| name == ALL);
        let implied = |machine: &Machine| {
            (everything || (self.machines.is_empty() && machine.default))
                && (self.fault.is_none() || machine.is_modelled())
        };
        let machines: Vec<&Machine> =
            lab::machines().iter().filter(|machine| self.is_named(machine) || implied(machine)).collect();
        let mut choices = Vec::new();
        for (index, word) in
            self.kernels.iter().enumerate().filter(|(index, word)| !self.kernels[..*index].contains(word))
        {
            let for_word = Choice::all_for(word)?;
            let fits = for_word.iter().any(|choice| machines.iter().any(|machine| machine.arch() == choice.arch()));
            ensure!(fits, Usage(format!("no chosen machine can boot the kernel {word}; {}", known_series())));
            choices.extend(for_word.into_iter().map(|choice| (index, choice)));
        }
        let mut guests = Vec::new();
        for machine in machines {
            ensure!(
                self.fault.is_none() || machine.is_modelled(),
                Usage(format!("{} has no model that could misbehave", machine.name))
            );
            let newest = machine
                .series()
                .next_back()
                .filter(|_| self.kernels.is_empty())
                .map(|series| (0, Choice::Series(series.clone())));
            let own: Vec<_> =
                choices.iter().chain(&newest).filter(|(_, choice)| choice.arch() == machine.arch()).collect();
            ensure!(
                !own.is_empty() || !self.is_named(machine),
                Usage(format!("{} can boot none of the chosen kernels; {}", machine.name, known_series()))
            );
            let mut labels = Vec::new();
            for (index, choice) in own {
                let mut kernel = choice.kernel()?;
                // Two images called bzImage must not share one report file.
                if labels.contains(&kernel.label) {
                    kernel.label += &format!("-{}", index + 1);
                }
                labels.push(kernel.label.clone());
                guests.push((machine, kernel));
            }
        }
        let tuning = Tuning {
            append: self.append.clone().unwrap_or_default(),
            fault: self.fault,
            patience: Duration::from_secs(self.timeout),
        };
        Setup::prepare(guests, &tuning)
    }
}
