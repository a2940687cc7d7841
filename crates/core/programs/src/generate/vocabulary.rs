//! Holds the generator to the kernel's header: all that it names is generated, or is listed here.

use crate::Machine;
use crate::generate::{Theme, program};
use steps::abi::{flag, hardware, sample};
use steps::{Action, Attr, Pmu, Program, Request, fields};

/// What is not generated, and why.
const LEFT_OUT: &[(&str, &[&str])] = &[
    (
        "it needs a PMU that traces into the AUX area beside other events, which the lab lacks",
        &[
            "aux_output",
            "aux_sample_size",
            "aux_action",
            "aux_start_paused",
            "aux_pause",
            "aux_resume",
            "aux_watermark",
            "PERF_SAMPLE_AUX",
            "config3",
            "config4",
        ],
    ),
    ("only a guest's activity is left, and a program has no guest", &["exclude_host"]),
    (
        "no model has hardware transactions",
        &["PERF_SAMPLE_BRANCH_ABORT_TX", "PERF_SAMPLE_BRANCH_IN_TX", "PERF_SAMPLE_BRANCH_NO_TX"],
    ),
    (
        "no rule can say which branches the kernel takes",
        &["PERF_SAMPLE_BRANCH_KERNEL", "PERF_SAMPLE_BRANCH_HV"],
    ),
    ("no model counts events in its branch stack", &["PERF_SAMPLE_BRANCH_COUNTERS"]),
    (
        "no model samples vector registers for the core PMU",
        &[
            "sample_simd_regs_enabled",
            "sample_simd_pred_reg_qwords",
            "sample_simd_pred_reg_intr",
            "sample_simd_pred_reg_user",
            "sample_simd_vec_reg_qwords",
            "sample_simd_vec_reg_intr",
            "sample_simd_vec_reg_user",
        ],
    ),
    (
        "it is another name for a field that is generated",
        &["kprobe_func", "uprobe_path", "kprobe_addr", "probe_offset", "config1", "config2"],
    ),
    ("every open has it", &["type", "PERF_EVENT_IOC_ID"]),
];

/// A machine that has everything.
fn whole_machine() -> Machine {
    let stack = Attr::hardware(hardware::CYCLES).period(100_003).sample(sample::BRANCH_STACK);
    let precise = Attr::hardware(hardware::CYCLES).period(100_003).with(flag::precise_ip(1));
    let named = |name: &str| Request::on(Pmu::Named(name.parse().unwrap()), Attr::raw(0));
    Machine {
        cpus: vec![0, 1],
        has_cgroup_switches: true,
        inherits_sample_read: true,
        is_root: true,
        has_kernel_access: true,
        is_disposable: true,
        tick: 4_000_000,
        sample_rate: 100_000,
        keeps_sample_rate: true,
        max_stack: 127,
        page_size: 4096,
        watchpoints: 4,
        generic_events: vec![hardware::CYCLES, hardware::INSTRUCTIONS],
        counters: 4,
        may_interrupt: true,
        special_events: vec![stack.into(), precise.into(), named("intel_bts")],
        uncore_events: vec![named("uncore_m2m")],
        has_tracepoint: true,
        has_kprobes: true,
        has_uprobes: true,
        has_bpf: true,
        has_cgroups: true,
        has_hotplug: true,
        ..Machine::default()
    }
}

fn programs(machine: &Machine) -> impl Iterator<Item = Program> {
    Theme::ALL
        .iter()
        .flat_map(move |(_, theme)| (0..60).map(move |seed| program(machine, theme, "", seed)))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The attr's fields, and the constants that a caller can pass.
fn names_in(header: &str) -> Vec<String> {
    let code: String = header
        .split("/*")
        .map(|part| part.split_once("*/").map_or(part, |(_, code)| code))
        .collect();
    let attr = code
        .split("struct perf_event_attr {")
        .nth(1)
        .and_then(|rest| rest.split("\n};").next())
        .unwrap();
    let is_field =
        |word: &&str| word.starts_with(char::is_lowercase) && !["union", "struct"].contains(word);
    let is_constant = |word: &&str| {
        let kinds =
            ["PERF_SAMPLE_", "PERF_FORMAT_", "PERF_EVENT_IOC_", "PERF_FLAG_", "PERF_COUNT_SW_"];
        let is_derived =
            ["_MAX", "_SHIFT", "_PLM_ALL", "_WEIGHT_TYPE"].iter().any(|end| word.ends_with(end))
                || word.contains("_REGS_ABI");
        kinds.iter().any(|kind| word.starts_with(kind)) && !is_derived
    };
    words(attr).filter(is_field).chain(words(&code).filter(is_constant)).map(String::from).collect()
}

/// `PMUCHECK_UAPI_HEADER` names the header of another kernel than this system's.
#[test]
fn all_of_the_header_is_generated_or_listed() {
    let path =
        std::env::var("PMUCHECK_UAPI_HEADER").unwrap_or("/usr/include/linux/perf_event.h".into());
    let names = names_in(&std::fs::read_to_string(path).unwrap());
    assert!(names.len() > 120, "only {} names were found", names.len());
    let mut used = std::collections::BTreeSet::new();
    for program in programs(&whole_machine()) {
        for action in program.steps().iter().map(|step| step.action) {
            used.extend(
                action
                    .ioctl()
                    .into_iter()
                    .chain(action.open_flags().map(|(name, _)| name))
                    .map(String::from),
            );
            if let Action::Open { request, .. } = action {
                for (name, value) in fields::in_c(&request.attr) {
                    used.extend(words(&value).map(String::from).chain([name]));
                }
            }
        }
    }
    let is_listed = |name: &str| LEFT_OUT.iter().any(|(_, names)| names.contains(&name));
    let missing: Vec<_> =
        names.iter().filter(|name| !used.contains(*name) && !is_listed(name)).collect();
    assert!(missing.is_empty(), "neither generated nor listed: {missing:?}");
}

#[test]
fn every_action_is_generated_but_those_of_rows_alone() {
    let text: String = programs(&whole_machine()).map(|program| format!(" {program};")).collect();
    let is_used =
        |word: &&&str| [' ', ';'].iter().any(|end| text.contains(&format!(" {word}{end}")));
    let unused: Vec<_> = Action::WORDS.iter().filter(|word| !is_used(word)).collect();
    assert_eq!(unused, [&"await", &"sysfs"]);
}

#[test]
fn a_saved_program_reads_back() {
    for program in programs(&whole_machine()) {
        assert_eq!(Program::from_file(&program.to_file()).as_ref(), Ok(&program));
    }
}

#[test]
fn programs_for_a_shared_machine_touch_nothing_but_their_own_tasks() {
    let shared = Machine {
        is_disposable: false,
        has_bpf: false,
        has_hotplug: false,
        has_cgroups: false,
        uncore_events: vec![],
        ..whole_machine()
    };
    for program in programs(&shared) {
        let reaches_out = |action: &Action| match action {
            Action::Open { subject, .. } => {
                matches!(subject, steps::Subject::Everyone | steps::Subject::Cgroup(_))
            }
            other => matches!(
                other,
                Action::Sysctl { .. }
                    | Action::Offline { .. }
                    | Action::Attach { .. }
                    | Action::Join { .. }
            ),
        };
        assert!(!program.has(reaches_out), "{program}");
    }
}
