//! The attrs that are tried: each generic, cache and alias event, and each field and bit on a plain
//! event of each PMU.

use super::files::family;
use harness::prelude::*;
use std::collections::BTreeSet;

/// One attr to try.
#[derive(Clone)]
pub struct Trial {
    /// As `perf` would name it.
    pub name: String,
    /// The event or the field that sets it apart.
    pub variable: String,
    pub attr: Attr,
    /// The CPU on which its PMU takes events.
    pub cpu: usize,
    /// It is the core PMU's or a software event, and so is tried on a task.
    pub is_for_tasks: bool,
    /// Its PMU belongs to no CPU in particular, as those of the uncore do.
    pub may_sample: bool,
    /// It is an event as it stands, and no variation of one.
    pub is_named: bool,
    pub is_hardware: bool,
}

/// No event overflows in the moment for which it is enabled.
const PERIOD: u64 = 0x70_0000;

/// Each bit of a word, by its name if it has one.
fn bits(names: Names, word: &str, count: u32) -> impl Iterator<Item = (String, u64)> {
    (0..count).map(move |bit| {
        let name = names.iter().find(|(_, value)| *value == 1 << bit);
        (name.map_or(format!("bit {bit} of {word}"), |(name, _)| name.to_string()), 1 << bit)
    })
}

/// A plain event with each bit of the attr's flags and masks.
fn variations(base: &Trial) -> Vec<Trial> {
    let (plain, sampler) = (base.attr, base.attr.period(PERIOD));
    let mut all = Vec::new();
    let mut add = |variable: String, attr| {
        all.push(Trial {
            name: format!("{} with {variable}", base.name),
            variable,
            attr,
            is_named: false,
            ..base.clone()
        });
    };
    for (name, bit) in bits(flag::NAMES, "the flags", 48).skip(1) {
        add(
            name.to_lowercase(),
            if bit == flag::FREQ { plain.frequency(10) } else { plain.with(bit) },
        );
    }
    add("a period".into(), sampler);
    if !base.may_sample {
        return all;
    }
    for level in 1..=3 {
        add(format!("precise_ip={level}"), sampler.with(flag::precise_ip(level)));
    }
    for (name, bit) in bits(format::NAMES, "read_format", 8) {
        add(name, plain.read_format(bit));
    }
    for (name, bit) in bits(sample::NAMES, "sample_type", 28) {
        let attr = sampler.sample(bit).regs_user(1).regs_intr(1).stack_user(8);
        add(format!("{name} and precise_ip=1"), attr.with(flag::precise_ip(1)));
        add(name, attr);
    }
    let stack = sampler.sample(sample::BRANCH_STACK).with(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV);
    for (name, bit) in bits(branch::NAMES, "branch_sample_type", 22) {
        add(
            format!("{name} and any branch"),
            stack.branch_sample_type(branch::USER | branch::ANY | bit),
        );
        add(name, stack.branch_sample_type(branch::USER | bit));
    }
    for (name, bit) in bits(&[], "sample_regs_intr", 64) {
        add(name, sampler.sample(sample::REGS_INTR).regs_intr(bit));
    }
    all
}

pub fn all(host: &Host) -> Vec<Trial> {
    let cpu = host.test_cpu().unwrap_or(0);
    let named = |name: &str, attr| Trial {
        name: name.into(),
        variable: name.into(),
        attr,
        cpu,
        is_for_tasks: true,
        may_sample: true,
        is_named: true,
        is_hardware: true,
    };
    let mut trials = Vec::new();
    for (name, attr) in event::named_events() {
        // On a hybrid processor, the upper half names the PMU.
        trials.push(named(&name, attr.config(attr.config | host.generic_event(0).config)));
    }
    let mut bases = vec![
        trials[0].clone(),
        Trial { is_hardware: false, ..named("page-faults", Attr::software(software::PAGE_FAULTS)) },
    ];
    for (name, config) in software::NAMES {
        trials.push(Trial { is_hardware: false, ..named(name, Attr::software(*config)) });
    }
    let mut families = BTreeSet::new();
    for pmu in host
        .pmus
        .iter()
        .filter(|pmu| !pmu.list("format").is_empty() && !pmu.name.ends_with("probe"))
    {
        let own_cpu =
            pmu.cpus("cpumask").or(pmu.cpus("cpus")).and_then(|cpus| cpus.first().copied());
        let is_core = host.core_pmus().iter().any(|core| core.name == pmu.name);
        let of_pmu = |term: &str, attr| Trial {
            name: format!("{}/{term}/", pmu.name),
            cpu: own_cpu.unwrap_or(cpu),
            is_for_tasks: is_core,
            may_sample: is_core || own_cpu.is_none(),
            ..named(term, attr)
        };
        // IBS counts nothing, and so must sample.
        let samples_only = pmu.event(0).with(flag::DISABLED).open(Target::cpu(cpu)).is_err()
            && pmu.event(0).period(PERIOD / 8).with(flag::DISABLED).open(Target::cpu(cpu)).is_ok();
        let mut plain = pmu.event(0).period(if samples_only { PERIOD / 8 } else { 0 });
        let aliases = pmu.list("events");
        for (nth, name) in aliases.iter().filter(|name| !name.contains('.')).enumerate() {
            let attr = pmu.alias(name);
            plain = attr.filter(|_| nth == 0).unwrap_or(plain);
            trials.extend(attr.map(|attr| of_pmu(name, attr)));
        }
        // The boxes of one kind share their code, but not their registers.
        trials.push(Trial { variable: family(&pmu.name).into(), ..of_pmu("", plain) });
        if !families.insert(family(&pmu.name)) {
            continue;
        }
        for (field, format) in
            pmu.list("format").iter().filter_map(|field| Some((field, pmu.format(field)?)))
        {
            let widest = u64::MAX >> (64 - format.mask.count_ones().max(1));
            for value in BTreeSet::from([1, widest]) {
                let trial = format
                    .set(plain, value)
                    .map(|attr| of_pmu(&format!("{field}={value:#x}"), attr));
                trials.extend(trial.map(|trial| Trial {
                    variable: format!("{}/{field}", family(&pmu.name)),
                    is_named: false,
                    ..trial
                }));
            }
        }
        bases.extend((!is_core).then(|| of_pmu("", plain)));
    }
    trials.extend(bases.iter().flat_map(variations));
    trials
}
