//! The vendors' lists of events, as the kernel's source has them in `tools/perf/pmu-events`.

use harness::prelude::*;
use report::event_lists::{MAPFILE, VARIABLE, folder_in, is_of_a_core};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

/// One event of a list. Every number is text there.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Listed {
    pub event_name: String,
    event_code: String,
    u_mask: String,
    counter_mask: String,
    invert: String,
    edge_detect: String,
    any_thread: String,
    /// The general counters that can count it, with commas between them. AMD's lists do not say.
    counter: String,
    #[serde(rename = "MSRIndex")]
    msr_index: String,
    #[serde(rename = "MSRValue")]
    msr_value: String,
    #[serde(rename = "PEBS")]
    pebs: String,
    /// Its PMU, unless that is the only kind of core's.
    unit: Option<String>,
    /// The counters that any event of its list can use.
    #[serde(skip)]
    pub listed_counters: u64,
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.event_name.to_lowercase().replace(['.', ':', '='], "_"))
    }
}

/// The numbers of a field, with commas between them.
fn numbers(text: &str) -> Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
        let number = match word.to_lowercase().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => word.parse(),
        };
        numbers.push(number.with_context(|| format!("the list has {word:?} for a number"))?);
    }
    Ok(numbers)
}

fn first(text: &str) -> Result<u64> {
    Ok(numbers(text)?.first().copied().unwrap_or(0))
}

impl Listed {
    /// The general counters that it may use, as a mask. There are none if the list does not say.
    pub fn counters(&self) -> u64 {
        let counters = numbers(&self.counter).unwrap_or_default();
        counters.into_iter().fold(0, |mask, counter| mask | 1 << counter.min(63))
    }

    /// The extra registers of which it needs one, and the value for that.
    pub fn extra(&self) -> Result<(Vec<u32>, u64)> {
        let registers = numbers(&self.msr_index)?.into_iter().filter(|msr| *msr != 0);
        Ok((registers.map(|msr| msr as u32).collect(), first(&self.msr_value)?))
    }

    pub fn is_for_both_threads(&self) -> bool {
        self.any_thread == "1"
    }

    /// Whether it works only with PEBS.
    pub fn is_only_precise(&self) -> bool {
        let latency = cpu::msr::MSR_PEBS_LD_LAT_THRESHOLD;
        self.pebs == "2" || self.extra().is_ok_and(|(registers, _)| registers == [latency])
    }

    /// The event, put together from the PMU's format as perf would.
    pub fn attr(&self, pmu: &Pmu) -> Result<Attr> {
        let mut attr = pmu.event(0).config1(self.extra()?.1);
        let fields = [
            ("event", &self.event_code),
            ("umask", &self.u_mask),
            ("cmask", &self.counter_mask),
            ("inv", &self.invert),
            ("edge", &self.edge_detect),
            ("any", &self.any_thread),
        ];
        for (field, text) in fields {
            let value = first(text)?;
            if value != 0 {
                let set = pmu.format(field).and_then(|format| format.set(attr, value));
                attr = set.with_context(|| format!("the PMU has no {field} for {value:#x}"))?;
            }
        }
        Ok(attr)
    }
}

/// The folder that `mapfile.csv` gives for a processor, such as `GenuineIntel-6-55-4`.
fn folder_for<'a>(mapfile: &'a str, processor: &str) -> Option<&'a str> {
    for line in mapfile.lines().skip(1) {
        let [pattern, _version, folder, ..] = line.split(',').collect::<Vec<_>>()[..] else {
            continue;
        };
        // Few patterns have a stepping.
        let pattern = regex_lite::Regex::new(&format!("^({pattern})(-[0-9A-F]+)?$"));
        if pattern.is_ok_and(|pattern| pattern.is_match(processor)) {
            return Some(folder);
        }
    }
    None
}

fn read(lists: &Path, host: &Host) -> Result<Vec<Listed>> {
    let lists = folder_in(lists);
    let mapfile = lists.join(MAPFILE);
    let mapfile = fs::read_to_string(&mapfile).with_context(|| mapfile.display().to_string())?;
    let (Some(processor), Ok(pmu)) = (host.cpu.x86_name(), host.core_pmu()) else {
        return Ok(vec![]);
    };
    let Some(folder) = folder_for(&mapfile, &processor) else { return Ok(vec![]) };
    let mut events: Vec<Listed> = Vec::new();
    for file in lists.join(folder).read_dir().with_context(|| folder.to_owned())? {
        let file = file?.path();
        if is_of_a_core(&file) {
            let own: Vec<Listed> = serde_json::from_slice(&fs::read(&file)?)
                .with_context(|| file.display().to_string())?;
            events.extend(own);
        }
    }
    events.retain(|event| {
        let is_own = event.unit.as_deref().unwrap_or("cpu") == pmu.name;
        // The code of an event that only a fixed counter counts is perf's own invention.
        is_own && !event.event_name.is_empty() && !event.counter.starts_with("Fixed")
    });
    events.sort_by_cached_key(Listed::to_string);
    events.dedup_by_key(|event| event.to_string());
    let listed_counters = events.iter().fold(0, |mask, event| mask | event.counters());
    events.iter_mut().for_each(|event| event.listed_counters = listed_counters);
    Ok(events)
}

/// The events of the core that rows run on. There are none without a list for it.
pub fn events(host: &Host) -> Result<Vec<Listed>> {
    match env::var_os(VARIABLE).filter(|lists| !lists.is_empty()) {
        Some(lists) => read(&PathBuf::from(lists), host).context(VARIABLE),
        None => Ok(vec![]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn the_first_pattern_that_matches_the_whole_model_wins() {
        let mapfile =
            "head\nV-6-55-[5-9],v1,late,core\nV-6-5,v1,short,core\nV-6-(55|4E),v1,any,core";
        let folders = ["V-6-55-7", "V-6-55-4", "V-6-56-1"].map(|it| folder_for(mapfile, it));
        assert_eq!(folders, [Some("late"), Some("any"), None]);
    }

    proptest! {
        #[test]
        fn numbers_are_read_in_either_base(all: Vec<(u64, bool)>) {
            let word = |(n, is_hex): &(u64, bool)| if *is_hex { format!(" {n:#X}") } else { n.to_string() };
            let text = Vec::from_iter(all.iter().map(word)).join(",");
            prop_assert_eq!(numbers(&text).unwrap(), Vec::from_iter(all.iter().map(|it| it.0)));
        }
    }
}
