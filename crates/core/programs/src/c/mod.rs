//! Writes steps and one check as a C program, which needs only the C library and the kernel's
//! headers.

mod calls;
mod headers;
mod text;

use crate::{Check, Place, Violation, Wanted};
use calls::{Call, Scene};
use host::Host;
use player::{Detail, Transcript};
use report::text::headline;
use steps::abi::record;
use steps::{Action, Step, TaskName};
use text::{helpers_for, literal, remark};

/// All that a reproducer is made from.
#[allow(missing_docs)]
pub struct Plot {
    /// The lines of the comment at its top.
    pub head: Vec<String>,
    pub steps: Vec<Step>,
    /// For each step, whether it succeeded. None for one that was not taken.
    pub successes: Vec<Option<bool>>,
    /// The numbers of the steps' CPUs. Without any, each stands for itself.
    pub cpus: Vec<usize>,
    pub check: Check,
}

/// The expression of the checked value, and the statement that must come before it.
fn checked_value(scene: &Scene, check: &Check, call: &Call) -> Result<(String, String), String> {
    let event = scene.steps[check.step].action.event().unwrap_or_default();
    let kind_name = |kind: u32| {
        let name = record::NAMES.iter().find(|(_, number)| *number == u64::from(kind));
        name.map_or(kind.to_string(), |(name, _)| name.to_string())
    };
    let after_it = |value: String| {
        let statement = if call.has_answer {
            format!("need({}, \"the last step\")", call.expression)
        } else {
            call.expression.clone()
        };
        Ok((format!("\t{statement};\n"), value))
    };
    let instead = |value| Ok((String::new(), value));
    match check.place {
        Place::Errno | Place::Returned | Place::Revents | Place::Text => {
            instead(call.expression.clone())
        }
        Place::Word(index) => after_it(format!("words[{index}]")),
        Place::TimeWaited => after_it("words[1] - words[2]".into()),
        Place::WakeupSignals => instead(format!("take_signals({event}, 0)")),
        Place::HangupSignals => instead(format!("take_signals({event}, POLL_HUP)")),
        Place::PageCount => instead(format!("count_on_page({event})")),
        Place::Traps => instead("traps".into()),
        Place::Records(kind) => after_it(format!("count_records({})", kind_name(kind))),
        Place::InRecord { kind, nth, offset, bytes } => {
            after_it(format!("in_record({}, {nth}, {offset}, {bytes})", kind_name(kind)))
        }
        Place::Periods { offset } => after_it(offset.to_string()),
        Place::AnyBits { offset, mask } => after_it(format!("any_has_bits({offset}, {mask:#x})")),
        Place::Elsewhere => {
            Err(format!("judges {}, which a reproducer cannot look at", check.what))
        }
    }
}

/// The statements of the last step, and the expression of the exit status.
fn verdict(scene: &Scene, check: &Check, has_tasks: bool) -> Result<(String, String), String> {
    let call = scene.call(check.step)?;
    let ((statement, value), what) = (checked_value(scene, check, &call)?, literal(&check.what));
    let equal = |right: String| format!("judge_between({what}, {value}, {right}, {right})");
    let status = match (&check.wanted, scene.steps[check.step].action) {
        (Wanted::Between(least, most), _) if matches!(check.place, Place::Periods { .. }) => {
            format!("judge_periods({value}, {least:#x}, {most:#x})")
        }
        (Wanted::Between(least, u64::MAX), _) => {
            format!("judge_between({what}, {value}, {least}, -1ULL)")
        }
        (Wanted::Between(least, most), _) => {
            format!("judge_between({what}, {value}, {least}, {most})")
        }
        (Wanted::Errno(errnos), _) => {
            let name = |errno: &i32| {
                if *errno == 0 {
                    "0, ".into()
                } else {
                    format!("{}, ", check.wanted.show(*errno as u64))
                }
            };
            format!(
                "judge_answer({value}, (int[]){{ {}-1 }})",
                errnos.iter().map(name).collect::<String>()
            )
        }
        (Wanted::Bits { mask, bits }, _) => {
            format!("judge_bits({what}, {value}, {mask:#x}, {bits:#x})")
        }
        (Wanted::IdOf(event), _) => equal(format!("id_of({event})")),
        (Wanted::PidOf(task), _) if has_tasks => equal(format!("all->pids[{}]", task.0)),
        (Wanted::TidOf(task), _) if has_tasks => equal(format!("all->tids[{}]", task.0)),
        (Wanted::PidOf(_) | Wanted::TidOf(_), _) => equal("getpid()".into()),
        (Wanted::Text(text), Action::Sysfs { pmu, file }) => {
            let folder = format!("/{}/{pmu}", host::path::PMUS);
            let right = literal(text.as_deref().unwrap_or("absent"));
            format!(
                "judge_file({}, {}, {right})",
                literal(&folder),
                literal(&format!("{folder}/{file}"))
            )
        }
        (wanted, _) => return Err(format!("expects what has no C: {wanted}")),
    };
    Ok((call.before + &statement, status))
}

/// The functions of a program. Each task has one, and one more after each exec.
struct Parts {
    /// The name and the body of each.
    all: Vec<(String, String)>,
    present: [usize; TaskName::MOST],
}

impl Parts {
    fn begin(&mut self, task: TaskName) -> usize {
        let name = if self.all.is_empty() || self.present[task.index()] == 0 && task.0 != 0 {
            task.to_string()
        } else {
            format!("{task}_part{}", self.all.len())
        };
        self.all.push((name, format!("\tsign_in({});\n", task.0)));
        self.present[task.index()] = self.all.len() - 1;
        self.all.len() - 1
    }

    fn add(&mut self, task: TaskName, code: &str) {
        self.all[self.present[task.index()]].1 += code;
    }
}

/// A step that comes before the checked one.
fn prepare(plot: &Plot, scene: &Scene, index: usize, parts: &mut Parts) -> Result<(), String> {
    let Step { task, action } = plot.steps[index];
    match action {
        Action::Fork { child } | Action::Thread { child } => {
            parts.begin(child);
            let is_thread = u8::from(matches!(action, Action::Thread { .. }));
            parts.add(task, &format!("\tstart_task({}, {child}, {is_thread});\n", child.0));
        }
        Action::Exec => {
            parts.add(
                task,
                &format!(
                    "\tneed(execl(\"/proc/self/exe\", \"task\", \"{}\", NULL), \"exec\");\n",
                    parts.all.len()
                ),
            );
            parts.begin(task);
        }
        Action::Exit => parts.add(task, &format!("\tend_task({}, {});\n", task.0, index + 1)),
        _ => {
            let Call { before, expression, has_answer } = scene.call(index)?;
            let is_sampled = matches!(plot.check.place, Place::Periods { .. })
                && action.event() == plot.steps[plot.check.step].action.event();
            let statement = match plot.successes[index] {
                None => return Ok(()),
                _ if expression.is_empty() => return Ok(()),
                // That the event whose samples are judged cannot be opened is the defect.
                Some(true) if is_sampled && matches!(action, Action::Open { .. }) => {
                    format!(
                        "if ({expression} < 0)\n\t\treturn judge_answer(-1, (int[]){{ 0, -1 }})"
                    )
                }
                Some(true) if has_answer => format!("need({expression}, \"step {}\")", index + 1),
                _ => expression,
            };
            parts.add(task, &format!("{before}\t{statement};\n"));
        }
    }
    Ok(())
}

/// The whole program. The error completes the sentence "It ...".
pub fn program(plot: &Plot) -> Result<String, String> {
    let (last, scene) = (plot.check.step, Scene { steps: &plot.steps, cpus: &plot.cpus });
    let steps = plot.steps.get(..=last).ok_or("did not get as far as its check")?;
    let has_tasks = steps[..last].iter().any(|step| {
        matches!(step.action, Action::Fork { .. } | Action::Thread { .. } | Action::Exec)
    });
    let mut parts = Parts { all: Vec::new(), present: [0; TaskName::MOST] };
    parts.begin(TaskName(0));
    if !has_tasks {
        parts.all[0].1.clear();
    }
    if let Some(cpu) = plot.cpus.first() {
        parts.add(TaskName(0), &format!("\tpin_to({cpu});\n"));
    }
    for (index, step) in steps.iter().enumerate() {
        let earlier = index
            .checked_sub(1)
            .map(|earlier| steps[earlier])
            .filter(|earlier| earlier.task != step.task);
        if let Some(earlier) = earlier {
            if earlier.action != Action::Exit {
                parts.add(earlier.task, &format!("\tgive_turn({index});\n"));
            }
            parts.add(step.task, &format!("\tawait_turn({index});\n"));
        }
        parts.add(
            step.task,
            &format!("\n\t/* {}: {} */\n", index + 1, remark(&step.action.to_string())),
        );
        if index < last {
            prepare(plot, &scene, index, &mut parts)?;
        }
    }
    let (statements, status) = verdict(&scene, &plot.check, has_tasks)?;
    let ending = if has_tasks {
        format!("\tint status = {status};\n\n\tfflush(stdout);\n\tall->status = status;\n")
    } else {
        format!("\treturn {status};\n")
    };
    parts.add(steps[last].task, &(statements + &ending));

    let mut code = String::new();
    if has_tasks {
        for (name, body) in parts.all.iter().rev() {
            code += &format!(
                "static void *{name}(void *unused)\n{{\n{body}\tfor (;;)\n\t\tpause();\n\treturn \
                 NULL;\n}}\n\n"
            );
        }
        let names: Vec<&str> = parts.all.iter().map(|(name, _)| name.as_str()).collect();
        code += &format!(
            "int main(int argc, char **argv)\n{{\n\tvoid *(*parts[])(void *) = {{ {} \
             }};\n\n\treturn conduct(argv, parts);\n}}\n",
            names.join(", ")
        );
    } else {
        code += &format!("int main(void)\n{{\n{}}}\n", parts.all[0].1.trim_start_matches('\n'));
    }
    let events =
        steps.iter().filter_map(|step| step.action.event()).map(|event| event.0).max().unwrap_or(0);
    let others: String = (1..=events).map(|event| format!(", e{event}")).collect();
    let mut head = plot.head.clone();
    head.extend([
        String::new(),
        "Build it with cc. It exits 1 on the defect, 0 without it, and 2 if it cannot try.".into(),
    ]);
    let head: String = head
        .iter()
        .map(|line| format!(" * {}", remark(line)).trim_end().to_owned() + "\n")
        .collect();
    let descriptors =
        format!("/* The descriptors of the events. */\nenum {{ e0 = 100{others} }};\n");
    Ok(format!(
        "/*\n{head} */\n{}\n{descriptors}\n{}{code}",
        headers::preamble(&code),
        helpers_for(&code)
    ))
}

/// The reproducer of a check that a transcript has failed, or else passed.
pub fn of_violation(
    transcript: &Transcript,
    violation: &Violation,
    is_broken: bool,
    host: &Host,
    cpus: &[usize],
) -> Result<String, String> {
    let ([name, statement, source], mut check) = (violation.rule.text(), violation.check.clone());
    let mut head = vec![
        format!("A reproducer for pmucheck's rule \"{name}\"."),
        String::new(),
        format!("Rule:     {statement}"),
        format!("See:      {source}"),
        format!("Taken on: {}", headline(&host.summary())),
    ];
    head.extend(is_broken.then(|| format!("There:    {violation}")));
    // An upper bound allows for what pmucheck's own task did, and the C program's may do more.
    if let (Wanted::Between(least, most), Place::Word(_) | Place::PageCount) =
        (&mut check.wanted, &check.place)
    {
        *most = if violation.is_too_high() && violation.value >> 32 == 0 {
            *most
        } else {
            most.saturating_mul(4).saturating_add(10_000_000).max(*least)
        };
    }
    let success = |outcome: &player::Outcome| {
        (!matches!(outcome.detail, Detail::Skipped)).then_some(outcome.answer.is_ok())
    };
    let successes = transcript.outcomes.iter().map(success).collect();
    program(&Plot { head, steps: transcript.steps.clone(), successes, cpus: cpus.to_vec(), check })
}
