//! Writes a plot as C.

use super::headers::{preamble, set_newer_flag};
use super::plot::{Plot, descriptor};
use harness::{Answer, Case, Claim};
use host::Host;
use os::trace::Step;
use report::text::{headline, one_line};
use std::collections::BTreeMap;

const FIXED_TYPES: [&str; 5] = ["HARDWARE", "SOFTWARE", "TRACEPOINT", "HW_CACHE", "RAW"];
/// The fields that come before the period in a sample, each of one word.
const BEFORE_PERIOD: [&str; 8] =
    ["IDENTIFIER", "IP", "TID", "TIME", "ADDR", "ID", "STREAM_ID", "CPU"];

/// A string literal. Octal escapes cannot run into what follows, and a question mark could start a
/// trigraph.
fn literal(text: &str) -> String {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\?".contains(&byte);
    let escaped = text.bytes().map(|byte| {
        if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") }
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Text that cannot end its comment.
fn remark(text: &str) -> String {
    one_line(text).replace('\\', "/").replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")
}

/// The body of `main`, as it grows.
struct Body<'a> {
    host: &'a Host,
    text: String,
    /// The variable of each of the row's descriptors, with the `sample_type` of its event.
    events: BTreeMap<i32, (String, String)>,
    attrs: usize,
}

impl Body<'_> {
    fn line(&mut self, statement: &str) {
        self.text += &format!("\t{statement};\n");
    }

    fn event(&self, fd: i32) -> Result<String, String> {
        match self.events.get(&fd) {
            _ if fd == -1 => Ok("-1".into()),
            Some((name, _)) => Ok(name.clone()),
            None => Err("passes a descriptor that is no event".into()),
        }
    }

    fn pmu_type(&self, kind: u32) -> Result<String, String> {
        let pmu = self.host.pmus.iter().find(|pmu| pmu.kind == kind).map(|pmu| pmu.name.as_str());
        match (FIXED_TYPES.get(kind as usize), pmu) {
            (Some(name), _) => Ok(format!("PERF_TYPE_{name}")),
            (_, Some("breakpoint" | "kprobe" | "uprobe")) => {
                Err("puts an address of its own into the attr".into())
            }
            (_, Some(name)) => {
                Ok(format!("pmu_type({})", literal(&format!("/{}/{name}/type", host::path::PMUS))))
            }
            _ => Ok(kind.to_string()),
        }
    }

    /// The expression of a system call. Its attr is declared first.
    fn call(&mut self, step: &Step) -> Result<String, String> {
        match step {
            Step::Open { pid: 1.., .. } => Err("measures another process".into()),
            Step::Open { kind, fields, pid, cpu, group, flags, .. } => {
                self.attrs += 1;
                let (attr, kind) = (format!("attr{}", self.attrs), self.pmu_type(*kind)?);
                let newer: String =
                    fields.iter().filter_map(|(name, _)| set_newer_flag(&attr, name)).collect();
                let older = fields.iter().filter(|(name, _)| set_newer_flag(&attr, name).is_none());
                let fields: String =
                    older.map(|(name, value)| format!("\t\t.{name} = {value},\n")).collect();
                self.text += &format!(
                    "\n\tstruct perf_event_attr {attr} = {{\n\t\t.type = \
                     {kind},\n{fields}\t}};\n{newer}"
                );
                Ok(format!(
                    "syscall(SYS_perf_event_open, &{attr}, {pid}, {cpu}, {}, {flags:#x}UL)",
                    self.event(*group)?
                ))
            }
            Step::Ioctl { fd, request, argument, .. } => {
                let argument = match request.trim_start_matches("PERF_EVENT_IOC_") {
                    "PERIOD" => format!("&(__u64){{ {argument:#x} }}"),
                    "SET_OUTPUT" => format!("(long){}", self.event(*argument as i32)?),
                    _ => (*argument as i64).to_string(),
                };
                Ok(format!("ioctl({}, {request}, {argument})", self.event(*fd)?))
            }
            Step::Map { fd, data_pages, .. } => {
                Ok(format!("map_ring({}, {data_pages})", self.event(*fd)?))
            }
            other => Err(format!("takes a step that has no C: {other}")),
        }
    }

    /// `is_sampled` is for the event whose samples are judged. That it cannot be opened is then the
    /// defect.
    fn prepare(&mut self, step: &Step, is_sampled: bool) -> Result<(), String> {
        let statement = match step {
            Step::Open { fields, outcome: Ok(fd), .. } => {
                let (call, name) = (self.call(step)?, format!("event{}", self.attrs));
                let sample_type = fields
                    .iter()
                    .find(|(name, _)| name == "sample_type")
                    .map(|(_, value)| value.clone());
                self.events.insert(*fd as i32, (name.clone(), sample_type.unwrap_or_default()));
                match is_sampled {
                    true => format!(
                        "int {name} = {call};\n\tif ({name} < 0)\n\t\treturn judge_answer({name}, \
                         0)"
                    ),
                    false => format!("int {name} = need({call}, \"opening {name}\")"),
                }
            }
            Step::Ioctl { request, outcome: Ok(_), .. } => {
                format!("need({}, \"{request}\")", self.call(step)?)
            }
            Step::Map { outcome: Ok(_), .. } => format!("need({}, \"mmap\")", self.call(step)?),
            Step::Open { .. } | Step::Ioctl { .. } | Step::Map { .. } => self.call(step)?,
            Step::Close { fd } => format!("close({})", self.event(*fd)?),
            Step::Pin { cpu } => format!("pin_to({cpu})"),
            Step::Sysctl { name, value } => {
                format!("need_sysctl({}, {value})", literal(&format!("/proc/sys/kernel/{name}")))
            }
            Step::DropPrivileges { capabilities: 0 } => "become_nobody()".into(),
            Step::Spin { instructions } => format!("spin({instructions})"),
            Step::Fault { pages } => format!("fault({pages})"),
            other => return Err(format!("takes a step that has no C: {other}")),
        };
        self.line(&statement);
        Ok(())
    }

    fn sample_type(&self, step: &Step) -> &str {
        descriptor(step).and_then(|fd| self.events.get(&fd)).map_or("", |(_, fields)| fields)
    }

    /// The place of the period in the samples of the event that `step` is about.
    fn place_of_period(&self, step: &Step) -> usize {
        self.sample_type(step)
            .split(" | ")
            .filter(|field| BEFORE_PERIOD.contains(&field.trim_start_matches("PERF_SAMPLE_")))
            .count()
    }

    fn judge(&mut self, plot: &Plot) -> Result<(), String> {
        let verdict = match (&plot.claim, &plot.checked_call) {
            (Claim::Answer(Answer::Accepted), call) => {
                format!("judge_answer({}, 0)", self.call(call)?)
            }
            (Claim::Answer(Answer::Refused(errno)), call) => {
                format!("judge_answer({}, {errno:?})", self.call(call)?)
            }
            (Claim::Poll(right), Step::Poll { fd, events, millis, .. }) => {
                format!(
                    "judge_poll({}, {events:#x}, {millis}, {:#x})",
                    self.event(*fd)?,
                    right.bits()
                )
            }
            (Claim::Text(right), Step::Sysfs { path, .. }) => {
                let below_pmus = path
                    .split_once(host::path::PMUS)
                    .map_or("", |(_, rest)| rest.trim_start_matches('/'));
                let pmu = format!(
                    "/{}/{}",
                    host::path::PMUS,
                    below_pmus.split('/').next().unwrap_or_default()
                );
                format!("judge_file({}, {}, {})", literal(&pmu), literal(path), literal(right))
            }
            (Claim::Periods(range), start) => {
                self.prepare(start, false)?;
                format!(
                    "judge_periods({}, {}, {:#x}, {:#x})",
                    plot.samples.max(1),
                    self.place_of_period(start),
                    range.start(),
                    range.end()
                )
            }
            (Claim::RawBits(right), start) => {
                let (offset, mask) = plot.raw_bits.ok_or("looks at no raw data")?;
                let place = self.place_of_period(start) + 1;
                if !self.sample_type(start).ends_with("PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW") {
                    return Err("has raw data that does not follow the period".into());
                }
                self.prepare(start, false)?;
                format!(
                    "judge_raw_bits({}, {place}, {offset}, {mask:#x}, {})",
                    plot.samples,
                    u8::from(*right)
                )
            }
            _ => return Err("expects something that has no C".into()),
        };
        self.line(&format!("return {verdict}"));
        Ok(())
    }
}

/// Those of the helpers that `main` needs, directly or through each other.
fn helpers_for(main: &str) -> String {
    let mut needed = String::new();
    // Each helper uses only earlier ones. A blank line inside one is followed by a tab.
    let all =
        include_str!("helpers.c").replace("\n\nstatic", "\n\0static").replace("\n\n/*", "\n\0/*");
    for helper in all.rsplit('\0') {
        let declaration =
            helper.lines().find(|line| line.starts_with("static")).unwrap_or_default();
        let name = declaration
            .split(['(', ';'])
            .next()
            .and_then(|start| start.rsplit([' ', '*']).next())
            .unwrap_or_default();
        let is_used_by = |code: &str| {
            [format!("{name}("), format!("({name})"), format!("\t{name} =")]
                .iter()
                .any(|usage| code.contains(usage))
        };
        if is_used_by(main) || is_used_by(&needed) {
            needed = format!("{helper}\n{needed}");
        }
    }
    needed
}

fn head(case: &Case, host: &Host) -> String {
    let mut lines = vec![
        format!("A reproducer for pmucheck's row {}.", case.id),
        String::new(),
        format!("Rule:     {}", case.about),
        format!("Expected: {}", case.expected()),
        format!("Taken on: {}", headline(&host.summary())),
    ];
    for (key, symptom) in case.symptoms() {
        lines.extend(
            catalogue::find(key)
                .map(|fix| format!("Fix:      {}; without it, {symptom}", fix.citation())),
        );
    }
    lines.extend([
        String::new(),
        "Build it with cc. It exits 1 on the defect, 0 without it, and 2 if it cannot try.".into(),
    ]);
    let comment: String = lines
        .iter()
        .map(|line| format!(" * {}", remark(line)).trim_end().to_owned() + "\n")
        .collect();
    format!("/*\n{comment} */\n")
}

/// The whole program. The error completes the sentence "It ...".
pub fn program(plot: &Plot, case: &Case, host: &Host) -> Result<String, String> {
    let mut body = Body { host, text: String::new(), events: BTreeMap::new(), attrs: 0 };
    let has_events =
        |earlier: &[Step]| earlier.iter().any(|step| matches!(step, Step::Open { .. }));
    for (index, step) in plot.setup.iter().enumerate() {
        let is_idle_work = matches!(step, Step::Spin { .. } | Step::Fault { .. })
            && !has_events(&plot.setup[..index]);
        if !is_idle_work {
            body.prepare(
                step,
                matches!(plot.claim, Claim::Periods(_))
                    && descriptor(step) == descriptor(&plot.checked_call),
            )?;
        }
    }
    body.judge(plot)?;
    Ok(format!(
        "{}\n{}int main(void)\n{{\n{}}}\n",
        head(case, host) + &preamble(&body.text),
        helpers_for(&body.text),
        body.text.trim_start_matches('\n')
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn text_stays_text(text in "(\\PC|[*/?\"\\\\\n]){0,20}") {
            prop_assert!(!remark(&text).contains("*/") && !remark(&text).contains(['\n', '\\']));
            prop_assert!(literal(&text).matches('"').count() == 2 && literal(&text).is_ascii());
        }
    }

    #[test]
    fn only_the_helpers_that_are_used_are_written() {
        let helpers = helpers_for("pin_to(0);");
        assert_eq!(helpers.matches("static ").count(), 2);
        assert!(helpers.find("long need(") < helpers.find("void pin_to("));
    }
}
