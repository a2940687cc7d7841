//! Makes a program smaller while it still does something.

use steps::abi::{flag, sample};
use steps::{Action, Attr, Program, Step, Subject, TaskName};

/// The steps that can still be taken, once some that they needed may be gone.
fn repaired(steps: impl IntoIterator<Item = Step>) -> Option<Program> {
    let mut kept: Vec<Step> = steps.into_iter().collect();
    loop {
        match Program::new(kept.clone()) {
            Ok(program) => return Some(program),
            Err(steps::Mistake::Step { step, .. }) => kept.remove(step - 1),
            Err(_) => return None,
        };
    }
}

fn bits(word: u64) -> impl Iterator<Item = u64> {
    (0..64).map(|bit| 1 << bit).filter(move |bit| word & bit != 0)
}

/// Without what its other fields no longer need.
fn tidied(mut attr: Attr) -> Attr {
    let unless_sampled = |field, value| if attr.samples(field) { value } else { 0 };
    (attr.regs_user, attr.regs_intr, attr.branch_sample_type) = (
        unless_sampled(sample::REGS_USER, attr.regs_user),
        unless_sampled(sample::REGS_INTR, attr.regs_intr),
        unless_sampled(sample::BRANCH_STACK, attr.branch_sample_type),
    );
    attr.stack_user *= u32::from(attr.samples(sample::STACK_USER));
    attr.max_stack *= u16::from(attr.samples(sample::CALLCHAIN));
    attr.clockid *= i32::from(attr.has(flag::USE_CLOCKID));
    attr.sig_data *= u64::from(attr.has(flag::SIGTRAP));
    attr.size(attr.needed_size())
}

fn simpler_attrs(attr: Attr) -> Vec<Attr> {
    // A program that measures the kernel needs privilege, so it is not the simpler one.
    let flags = attr.flags & !(flag::EXCLUDE_KERNEL | flag::EXCLUDE_CALLCHAIN_KERNEL);
    let mut simpler = vec![
        attr.without(flags),
        Attr { sample_type: 0, ..attr },
        attr.read_format(0),
        attr.period(0).without(flag::FREQ),
        attr.period(attr.period.min(1)).without(flag::FREQ),
        attr.wakeup(0),
        attr.max_stack(0),
    ];
    simpler.extend(bits(flags).map(|bit| attr.without(bit)));
    simpler.extend(
        bits(attr.sample_type).map(|bit| Attr { sample_type: attr.sample_type & !bit, ..attr }),
    );
    simpler.extend(bits(attr.read_format).map(|bit| attr.read_format(attr.read_format & !bit)));
    if !attr.samples(sample::CALLCHAIN) {
        simpler.push(attr.without(flag::EXCLUDE_CALLCHAIN_KERNEL));
    }
    // A counter must not be given a period of 1.
    let is_software =
        attr.kind == steps::abi::kind::SOFTWARE && attr.config > steps::abi::software::TASK_CLOCK;
    simpler.retain(|it| {
        is_software
            || it.period == 0
            || (it.period, it.has(flag::FREQ)) == (attr.period, attr.has(flag::FREQ))
    });
    simpler.into_iter().map(tidied).collect()
}

fn simpler_steps(step: Step) -> Vec<Step> {
    let mut simpler = vec![Step { task: TaskName(0), ..step }];
    let mut add = |change: &dyn Fn(&mut Action)| {
        let mut changed = step;
        change(&mut changed.action);
        simpler.push(changed);
    };
    add(&|action| match action {
        Action::Fault { pages: count }
        | Action::Load { times: count, .. }
        | Action::Store { times: count, .. }
        | Action::Call { times: count, .. }
        | Action::Map { pages: count, .. } => *count = 1,
        Action::Enable { group, .. }
        | Action::Disable { group, .. }
        | Action::Reset { group, .. } => *group = false,
        Action::Open { leader, fd_output, no_group, .. } => {
            (*leader, *fd_output, *no_group) = (None, false, false)
        }
        _ => {}
    });
    add(&|action| match action {
        Action::Open { cloexec, .. } => *cloexec = false,
        Action::Map { read_only, .. } => *read_only = false,
        _ => {}
    });
    for keeps_subject in [false, true] {
        add(&|action| {
            if let Action::Open { subject, cpu, .. } = action {
                (*subject, *cpu) = (if keeps_subject { *subject } else { Subject::Caller }, None);
            }
        });
    }
    if let Action::Open { request, .. } = step.action {
        for attr in simpler_attrs(request.attr) {
            add(&|action| {
                if let Action::Open { request, .. } = action {
                    request.attr = attr;
                }
            });
        }
    }
    simpler.retain(|changed| *changed != step);
    simpler
}

/// With the step at `index` and the one before it as one, if both are spins of one task.
fn with_spins_joined(program: &Program, index: usize) -> Option<Program> {
    let mut steps = program.steps().to_vec();
    let (later, earlier) = (steps.remove(index), &mut steps[index - 1]);
    match (&mut earlier.action, later.action) {
        (Action::Spin { instructions }, Action::Spin { instructions: more })
            if earlier.task == later.task =>
        {
            *instructions += more
        }
        _ => return None,
    }
    Program::new(steps).ok()
}

/// Names the events in the order in which they are opened.
fn renamed(program: &Program) -> Option<Program> {
    let opens = program.steps().iter().filter(|step| matches!(step.action, Action::Open { .. }));
    let names: Vec<_> = opens.filter_map(|step| step.action.event()).collect();
    let mut steps = program.steps().to_vec();
    for name in steps.iter_mut().flat_map(|step| step.action.events_mut()).flatten() {
        name.0 = names.iter().position(|old| old == name)? as u8;
    }
    Program::new(steps).ok()
}

/// The smallest program that is found for which `still_fails` holds.
pub fn shrink(mut program: Program, mut still_fails: impl FnMut(&Program) -> bool) -> Program {
    let mut attempt = |program: &mut Program, candidate: Option<Program>| {
        let better = candidate.filter(|candidate| candidate != program && still_fails(candidate));
        better.map(|better| *program = better).is_some()
    };
    loop {
        let before = program.clone();
        for size in [16, 4, 1] {
            // The end goes first, since nothing needs it.
            for end in (1..=program.steps().len()).rev().step_by(size) {
                let gone = end.saturating_sub(size)..end;
                let kept =
                    program.steps().iter().enumerate().filter(|(index, _)| !gone.contains(index));
                let candidate = repaired(kept.map(|(_, step)| *step));
                attempt(&mut program, candidate);
            }
        }
        for index in (1..program.steps().len()).rev() {
            let candidate = with_spins_joined(&program, index);
            attempt(&mut program, candidate);
        }
        for index in 0..program.steps().len() {
            let mut tried = 0;
            while let Some(simpler) =
                program.steps().get(index).and_then(|step| simpler_steps(*step).get(tried).copied())
            {
                let mut steps = program.steps().to_vec();
                steps[index] = simpler;
                tried += usize::from(!attempt(&mut program, Program::new(steps).ok()));
            }
        }
        if program == before {
            let candidate = renamed(&program);
            attempt(&mut program, candidate);
            return program;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spins_that_are_all_needed_become_one() {
        let program = "spin instructions=64; spin instructions=32; spin instructions=128";
        let spins_long = |program: &Program| {
            let spun = program.steps().iter().map(|step| match step.action {
                Action::Spin { instructions } => instructions,
                _ => 0,
            });
            spun.sum::<u64>() >= 224
        };
        let smallest = shrink(program.parse().unwrap(), spins_long);
        assert_eq!(smallest.to_string(), "spin instructions=224");
    }

    #[test]
    fn all_goes_that_the_failure_does_not_need() {
        let program = "open e0 raw; fork t1; t1: open e1 software config=DUMMY comm task mmap \
                       cpu=0; t1: fault pages=9; enable e0; t1: read e1; t1: exit";
        let reads_comm = |program: &Program| {
            program.has(
                |it| matches!(it, Action::Open { request, .. } if request.attr.has(flag::COMM)),
            ) && program.has(|it| matches!(it, Action::Read { .. }))
        };
        let smallest = shrink(program.parse().unwrap(), reads_comm);
        assert_eq!(smallest.to_string(), "open e0 software config=DUMMY comm; read e0");
    }
}
