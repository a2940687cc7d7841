use crate::Format;
use crate::files::{list, read_text};
use event::Attr;
use os::trace;
use std::path::{Path, PathBuf};

/// A PMU in sysfs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pmu {
    /// Its directory's name.
    pub name: String,
    /// Its number for `attr.type`.
    pub kind: u32,
    /// Whether it has a `cpus` file, as only the PMU of a kind of core does.
    pub(crate) names_its_cpus: bool,
    directory: PathBuf,
}

impl Pmu {
    pub(crate) fn all(devices: &Path) -> Vec<Self> {
        let load = |name: String| {
            let directory = devices.join(&name);
            let kind = read_text(&directory.join("type"))?.parse().ok()?;
            Some(Self { kind, name, names_its_cpus: directory.join("cpus").is_file(), directory })
        };
        list(devices).into_iter().filter_map(load).collect()
    }

    /// An event of this PMU.
    pub fn event(&self, config: u64) -> Attr {
        Attr::new(self.kind, config)
    }

    /// One of its files, such as `caps/pmu_name`, trimmed.
    pub fn read(&self, file: &str) -> Option<String> {
        let text = read_text(&self.directory.join(file));
        // The lookups by which any row finds its PMU would hide what this one does.
        if !["cpus", "type"].contains(&file) {
            if let (Ok(pmu), Ok(file)) = (self.name.parse(), file.parse()) {
                trace::step(|| {
                    (trace::Action::Sysfs { pmu, file }, trace::Seen::Text(text.clone()))
                });
            }
        }
        text
    }

    /// The names in one of its directories: `format`, `events` or `caps`.
    pub fn list(&self, directory: &str) -> Vec<String> {
        list(&self.directory.join(directory))
    }

    /// One of its event fields.
    pub fn format(&self, name: &str) -> Option<Format> {
        Format::parse(&self.read(&format!("format/{name}"))?)
    }

    /// The event of one of its aliases, whose file has terms such as `event=0x3c,umask=0x1,edge`.
    pub fn alias(&self, name: &str) -> Option<Attr> {
        let mut attr = self.event(0);
        for term in self.read(&format!("events/{name}"))?.trim_end_matches('\0').split(',') {
            let (field, value) = term.split_once('=').unwrap_or((term, "1"));
            let hex = value.strip_prefix("0x");
            let value = hex.map_or(value.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
            attr = match field {
                "config" => attr.config(value),
                _ => self.format(field)?.set(attr, value)?,
            };
        }
        Some(attr)
    }

    /// The CPUs in its `cpus` or `cpumask` file.
    pub fn cpus(&self, file: &str) -> Option<Vec<usize>> {
        affinity::parse_list(&self.read(file)?)
    }
}
