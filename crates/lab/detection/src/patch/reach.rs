//! Which of the lab's machines can execute a file of the kernel's.

/// The first entry that a file's path begins with names its machines.
const REACH: &[(&str, &[&str])] = &[
    ("arch/x86/events/amd/ibs.c", &["zen4", "zen3", "zen5"]),
    ("arch/x86/events/amd/lbr.c", &["zen4", "zen4-errata"]),
    ("arch/x86/events/amd/brs.c", &["zen3"]),
    ("arch/x86/events/amd/uncore.c", &["zen4-uncore"]),
    ("arch/x86/events/amd/core.c", &["zen4", "zen3", "bulldozer", "k10-smp"]),
    ("arch/x86/events/amd/", &[]),
    ("arch/x86/events/intel/uncore_snbep.c", &["snowridge", "snowridge-2s"]),
    ("arch/x86/events/intel/uncore_snb.c", &["alderlake-big", "meteorlake"]),
    ("arch/x86/events/intel/uncore_discovery.", &["sapphirerapids-uncore", "graniterapids-uncore"]),
    ("arch/x86/events/intel/uncore.", &["snowridge", "snowridge-2s", "sapphirerapids-uncore"]),
    ("arch/x86/events/intel/core.c", &["snowridge", "sapphirerapids", "alderlake", "haswell"]),
    ("arch/x86/events/intel/ds.c", &["sapphirerapids", "alderlake", "haswell"]),
    ("arch/x86/events/intel/lbr.c", &["sapphirerapids", "haswell", "skylake", "graniterapids"]),
    ("arch/x86/events/intel/cstate.c", &["skylake", "sierraforest", "meteorlake", "lunarlake"]),
    ("arch/x86/events/intel/bts.c", &["sapphirerapids"]),
    ("arch/x86/events/intel/", &[]),
    ("arch/x86/events/zhaoxin/", &[]),
    ("arch/x86/events/rapl.c", &["zen4-uncore", "skylake", "emeraldrapids", "meteorlake"]),
    ("arch/x86/events/", &["zen4", "snowridge", "sapphirerapids", "zen4-smp"]),
    ("arch/x86/kvm/vmx/", &[]),
    ("arch/x86/kvm/", &["zen4-kvm", "zen4-kvm-mediated"]),
    ("arch/x86/", &["zen4", "snowridge", "sapphirerapids"]),
    ("arch/powerpc/perf/power9-", &["power9"]),
    ("arch/powerpc/perf/power10-", &["power10", "power11"]),
    ("arch/powerpc/perf/core-book3s.c", &["power10", "power9"]),
    ("arch/powerpc/perf/isa207-common.", &["power10", "power9"]),
    ("arch/powerpc/perf/callchain", &["power10"]),
    ("arch/powerpc/perf/perf_regs.c", &["power10"]),
    ("arch/powerpc/perf/", &[]),
    ("arch/powerpc/", &["power10"]),
    ("arch/arm64/", &["neoverse-n2", "neoverse-n1"]),
    ("arch/", &[]),
    ("drivers/perf/arm_pmu", &["neoverse-n2", "neoverse-n1"]),
    ("include/linux/perf/arm_pmu", &["neoverse-n2", "neoverse-n1"]),
    ("include/kvm/", &["neoverse-n2", "neoverse-n1"]),
    ("drivers/perf/", &[]),
    ("virt/kvm/", &["zen4-kvm"]),
    ("Documentation/", &[]),
    ("MAINTAINERS", &[]),
    ("samples/", &[]),
    ("tools/", &[]),
    // What all architectures share is built for the host's alone.
    ("", &["zen4", "snowridge", "zen4-smp"]),
];

/// Files with tables and functions for each generation, which have its short name in theirs.
pub struct Tables {
    pub files: &'static [&'static str],
    generations: &'static [(&'static str, &'static [&'static str])],
}

pub const INTELS_TABLES: [Tables; 2] = [
    Tables {
        files: &["arch/x86/events/intel/core.c", "arch/x86/events/intel/ds.c"],
        generations: CORES,
    },
    Tables { files: &["arch/x86/events/intel/uncore_snbep.c"], generations: UNCORES },
];

const CORES: &[(&str, &[&str])] = &[
    ("bdw", &["broadwell"]),
    ("skl", &["skylake"]),
    ("icl", &["icelake"]),
    ("snc", &["icelake"]),
    ("rwc", &["graniterapids", "meteorlake"]),
    ("cmt", &["sierraforest", "meteorlake"]),
    ("mtl", &["meteorlake"]),
    ("lnc", &["lunarlake", "arrowlake"]),
    ("skt", &["lunarlake"]),
    ("lnl", &["lunarlake"]),
    ("arl", &["arrowlake"]),
];

const UNCORES: &[(&str, &[&str])] = &[
    ("hswep", &["haswell-uncore"]),
    ("skx", &["skylake-uncore"]),
    ("icx", &["icelake-uncore", "icelake-d"]),
    ("spr", &["sapphirerapids-uncore", "emeraldrapids-uncore"]),
    ("gnr", &["graniterapids-uncore", "clearwaterforest"]),
];

impl Tables {
    /// The machines of the generations that a diff of these files names, in its lines or in the
    /// heads of its hunks.
    pub fn machines_in(&self, diff: &str) -> Vec<&'static str> {
        let words = Vec::from_iter(diff.split(|c: char| !c.is_ascii_alphanumeric()));
        let named = self.generations.iter().filter(|(name, _)| words.contains(name));
        named.flat_map(|(_, machines)| machines.iter().copied()).collect()
    }
}

pub fn machines_for(file: &str) -> &'static [&'static str] {
    REACH.iter().find(|(start, _)| file.starts_with(start)).map_or(&[], |(_, machines)| machines)
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case("kernel/events/core.c" => Some(&"zen4"))]
    #[test_case("arch/x86/events/intel/ds.c" => Some(&"sapphirerapids"))]
    #[test_case("arch/x86/events/intel/pt.c" => None)]
    #[test_case("arch/s390/kernel/perf_cpum_cf.c" => None)]
    fn first_machine(file: &str) -> Option<&'static &'static str> {
        machines_for(file).first()
    }

    #[test]
    fn a_table_of_one_generation_brings_its_machines() {
        let diff = "@@ -1 +1 @@ static struct event_constraint intel_icl_event_constraints[] = {";
        assert_eq!(INTELS_TABLES[0].machines_in(diff), ["icelake"]);
        assert_eq!(INTELS_TABLES[1].machines_in("+\tSKX_A, skx_uncore_iio"), ["skylake-uncore"]);
        let mut all = CORES.iter().chain(UNCORES).flat_map(|(_, machines)| *machines);
        assert!(all.all(|name| lab::Machine::named(name).is_some()));
    }

    #[test]
    fn each_entry_can_be_reached_and_names_machines_of_the_labs() {
        for (index, (start, machines)) in REACH.iter().enumerate() {
            assert!(
                !REACH[..index].iter().any(|(earlier, _)| start.starts_with(earlier)),
                "{start}"
            );
            assert!(machines.iter().all(|name| lab::Machine::named(name).is_some()), "{start}");
        }
    }
}
