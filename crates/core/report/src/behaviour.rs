//! What a kernel does, as facts that owe nothing to its speed or its layout, and how two kernels'
//! facts differ.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Where a fact comes from. The plainest kind of example is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    /// What the driver writes to a register for an event.
    Registers,
    /// On which counters it places an event.
    Counters,
    /// A file of a PMU's, or a sysctl.
    Files,
    /// Whether an attr is accepted.
    Answers,
    /// What a generated program saw.
    Programs,
}

/// What a fact is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    #[allow(missing_docs)]
    pub topic: Topic,
    /// An event, a file or a program.
    pub name: String,
    /// The event or the program that it is about, by a name that does not depend on the PMU.
    /// Differences about the same ones have one cause.
    pub event: Option<String>,
}

/// One thing that a kernel does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fact {
    #[allow(missing_docs)]
    pub subject: Subject,
    /// Which of the subject's values it is, if there are several.
    pub aspect: String,
    /// That without what tells one step, box or user from another.
    pub kind: String,
    #[allow(missing_docs)]
    pub value: String,
}

impl Topic {
    /// What it means that a kernel gave no fact. So usual values need not be sent.
    fn unsaid(self) -> &'static str {
        match self {
            Self::Registers => "0x0",
            Self::Counters => "none",
            Self::Files => "absent",
            Self::Answers => "not tried",
            Self::Programs => "as usual",
        }
    }
}

/// One fact that differs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[allow(missing_docs)]
pub struct Example {
    #[serde(flatten)]
    pub subject: Subject,
    pub machine: String,
    pub aspect: String,
    #[serde(skip)]
    pub kind: String,
    pub before: String,
    pub after: String,
}

impl Example {
    /// What it is about, and where.
    pub fn title(&self) -> String {
        let aspect =
            if self.aspect.is_empty() { String::new() } else { format!(": {}", self.aspect) };
        format!("`{}` on {}{aspect}", self.subject.name, self.machine)
    }
}

/// The differences that have one cause.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// The smallest of each topic.
    pub examples: Vec<Example>,
    /// How many facts differ, over all machines.
    pub facts: usize,
    /// The machines that show it.
    pub machines: BTreeSet<String>,
    /// What shows the first example again.
    pub command: String,
}

impl Difference {
    /// How far it reaches.
    pub fn extent(&self) -> String {
        let machines = Vec::from_iter(self.machines.iter().map(String::as_str)).join(", ");
        format!(
            "{} {} on {machines}",
            self.facts,
            if self.facts == 1 { "value differs" } else { "values differ" }
        )
    }
}

/// The facts that differ between two kernels on one machine.
pub fn differing(machine: &str, before: &[Fact], after: &[Fact]) -> BTreeSet<Example> {
    let mut values = BTreeMap::<(&Subject, &str, &str), [Option<&str>; 2]>::new();
    let mut subjects = BTreeMap::<&Subject, [bool; 2]>::new();
    for (side, facts) in [before, after].into_iter().enumerate() {
        for Fact { subject, aspect, kind, value } in facts {
            values.entry((subject, aspect, kind)).or_default()[side] = Some(value);
            subjects.entry(subject).or_default()[side] = true;
        }
    }
    let mut examples = BTreeSet::new();
    for ((subject, aspect, kind), [before, after]) in values {
        // What only one kernel could try follows from a file or an answer that differs.
        let is_comparable = subject.topic == Topic::Files || subjects[subject] == [true; 2];
        if before != after && is_comparable {
            let [before, after] =
                [before, after].map(|value| value.unwrap_or(subject.topic.unsaid()).to_owned());
            let (subject, machine, aspect, kind) =
                (subject.clone(), machine.into(), aspect.into(), kind.into());
            examples.insert(Example { subject, machine, aspect, kind, before, after });
        }
    }
    examples
}

/// The kind of the answer to a plain event with one more bit.
pub const VARIATION: &str = "a variation";

/// What examples of one cause have in common. Any one of them is enough.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Bond<'a> {
    Subject(Topic, &'a str),
    /// A call's answers before and after, in a program or on its own.
    Answers([&'a str; 2]),
    Effect(Topic, &'a str, Option<[&'a str; 2]>),
}

fn bonds(example: &Example) -> Vec<Bond<'_>> {
    let Example { subject, kind, before, after, .. } = example;
    // One defect makes a different number of each program's count.
    let values = (subject.topic != Topic::Programs).then_some([before.as_str(), after.as_str()]);
    let mut bonds = vec![Bond::Effect(subject.topic, kind, values)];
    if subject.topic == Topic::Programs || subject.topic == Topic::Answers && kind == VARIATION {
        bonds.push(Bond::Answers([before, after]));
    }
    // The counters that an event gets are read from the registers that are written for it.
    let topic = if subject.topic == Topic::Counters { Topic::Registers } else { subject.topic };
    bonds.push(Bond::Subject(topic, &subject.name));
    bonds
}

/// Groups the examples that share a bond.
fn by_bonds(examples: &[Example]) -> Vec<Vec<&Example>> {
    // Each example starts as a cause of its own, which is then joined to that of an earlier one.
    let (mut causes, mut first_with) = (Vec::from_iter(0..examples.len()), BTreeMap::new());
    for (index, example) in examples.iter().enumerate() {
        for bond in bonds(example) {
            let (earlier, own) = (causes[*first_with.entry(bond).or_insert(index)], causes[index]);
            if earlier != own {
                causes.iter_mut().filter(|cause| **cause == own).for_each(|cause| *cause = earlier);
            }
        }
    }
    let mut groups = BTreeMap::<usize, Vec<&Example>>::new();
    for (cause, example) in causes.into_iter().zip(examples) {
        groups.entry(cause).or_default().push(example);
    }
    groups.into_values().collect()
}

/// Whether two groups are about the same events. One that concerns every event of a PMU shares an
/// event with many that have other causes.
fn have_the_same_events(groups: [&[&Example]; 2]) -> bool {
    const FEW: usize = 4;
    let [first, second] =
        groups.map(|group| BTreeSet::from_iter(group.iter().flat_map(|it| &it.subject.event)));
    let (shared, most) = (first.intersection(&second).count(), first.len().max(second.len()));
    shared > 0 && (most <= FEW || 2 * shared >= most)
}

/// Groups examples by their causes. `command` gives what shows one again.
pub fn by_cause(examples: &[Example], command: impl Fn(&Example) -> String) -> Vec<Difference> {
    let mut groups: Vec<Vec<&Example>> = Vec::new();
    for mut group in by_bonds(examples) {
        while let Some(place) = groups.iter().position(|it| have_the_same_events([it, &group])) {
            group.extend(groups.remove(place));
        }
        groups.push(group);
    }
    let mut differences = Vec::new();
    for mut group in groups {
        group.sort_by_key(|it| (it.subject.topic, it.subject.name.len() + it.aspect.len()));
        let (facts, machines) = (group.len(), group.iter().map(|it| it.machine.clone()).collect());
        group.dedup_by_key(|example| example.subject.topic);
        let (command, examples) = (command(group[0]), group.into_iter().cloned().collect());
        differences.push(Difference { examples, facts, machines, command });
    }
    differences.sort_by(|a, b| a.examples.cmp(&b.examples));
    differences
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fact(topic: Topic, name: &str, event: Option<&str>, kind: &str, value: &str) -> Fact {
        let subject = Subject { topic, name: name.into(), event: event.map(String::from) };
        Fact { subject, aspect: kind.into(), kind: kind.into(), value: value.into() }
    }

    fn kernel(umask: &str, errno: &str) -> Vec<Fact> {
        vec![
            fact(Topic::Files, "cpu/events/cache-misses", Some("cache-misses"), "", umask),
            fact(Topic::Registers, "cache-misses", Some("cache-misses"), "umask", umask),
            fact(Topic::Registers, "L1-icache-loads", Some("L1-icache-loads"), "umask", umask),
            fact(Topic::Answers, "cycles with bit 3", None, "bit 3", errno),
        ]
    }

    #[test]
    fn one_edit_is_one_entry_however_many_machines_and_topics_show_it() {
        let (before, after) = (kernel("0x9", "EINVAL"), kernel("0x1", "accepted"));
        let examples =
            Vec::from_iter(["zen4", "zen5"].iter().flat_map(|it| differing(it, &before, &after)));
        let entries = by_cause(&examples, |example| example.subject.name.clone());
        let summary: Vec<_> =
            entries.iter().map(|it| (it.command.as_str(), it.facts, it.examples.len())).collect();
        assert_eq!(summary, [("cache-misses", 6, 2), ("cycles with bit 3", 2, 1)]);
    }

    #[test]
    fn a_change_of_every_event_does_not_swallow_one_of_a_single_flag() {
        let kernel = |enable: &str, errno: &str| {
            let mut facts = Vec::new();
            for flag in ["pinned", "exclusive", "inherit", "comm", "text_poke"] {
                let name = format!("imc with {flag}");
                facts.push(fact(Topic::Registers, &name, Some(flag), "en", enable));
            }
            facts.push(fact(Topic::Answers, "imc with text_poke", Some("text_poke"), "", errno));
            facts
        };
        let examples = differing("m", &kernel("0x0", "EINVAL"), &kernel("0x1", "EACCES"));
        let entries = by_cause(&Vec::from_iter(examples), |_| String::new());
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.facts)), [5, 1]);
    }

    #[test]
    fn an_event_that_only_one_kernel_takes_has_no_registers_to_compare() {
        let (before, after) = (kernel("0x9", "EINVAL"), [fact(Topic::Files, "new", None, "", "1")]);
        let topics = BTreeSet::from_iter(
            differing("m", &before, &after).into_iter().map(|it| it.subject.topic),
        );
        assert_eq!(topics, [Topic::Files].into());
    }

    #[test]
    fn a_field_that_is_no_longer_set_is_zero() {
        let before = [
            fact(Topic::Registers, "e", None, "en", "0x1"),
            fact(Topic::Registers, "e", None, "os", "0x1"),
        ];
        let example = differing("m", &before, &before[..1]).pop_first().unwrap();
        assert_eq!([example.aspect, example.before, example.after], ["os", "0x1", "0x0"]);
    }
}
