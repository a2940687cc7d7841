//! The kernel's settings.

use crate::needs::disturbance::inconclusive;
use anyhow::{Context, Result};
use host::Property;
use os::trace;

/// The value of a numeric sysctl below `kernel.`.
pub fn sysctl(name: &str) -> Result<i64> {
    let text = host::current().read(&format!("proc/sys/kernel/{name}"));
    let unreadable = || inconclusive(format!("kernel.{name} cannot be read: is procfs mounted?"));
    Ok(text.ok_or_else(unreadable)?.parse()?)
}

/// A sysctl below `kernel.` that has another value until this is dropped.
#[derive(Debug)]
pub struct Setting {
    name: &'static str,
    original: Option<i64>,
}

impl Setting {
    /// Makes sure of the value. Unless the machine is disposable, it must be so already.
    pub fn new(name: &'static str, value: i64) -> Result<Self> {
        match (name.parse(), value.try_into()) {
            (Ok(name), Ok(value)) => {
                trace::step(|| (trace::Action::Sysctl { name, value }, trace::Seen::Nothing))
            }
            _ => trace::other(|| format!("sets kernel.{name} to {value}")),
        }
        let original = Some(sysctl(name)?).filter(|original| *original != value);
        if original.is_some() {
            Self::write(name, value)?;
        }
        Ok(Self { name, original })
    }

    fn write(name: &str, value: i64) -> Result<()> {
        if !host::current().has(Property::Disposable) {
            return Err(inconclusive(format!(
                "kernel.{name} is not {value}, and only that of a disposable machine may be \
                 changed"
            )));
        }
        std::fs::write(format!("/proc/sys/kernel/{name}"), value.to_string())
            .with_context(|| format!("setting {name}"))
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        let _ = self.original.map(|original| Self::write(self.name, original));
    }
}
