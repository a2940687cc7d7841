//! Symptoms that the kernel shows by itself, whatever the row's body returns.
//!
//! A row that declares one upsets a kernel without the fix, so it must require a disposable
//! machine.

use crate::Matcher;
use os::kernel_log::Symptom;

/// The kernel gives a warning that names this function or file.
#[derive(Debug)]
pub struct Warning(pub &'static str);

/// The kernel oopses or panics, with a report that names this function or file.
#[derive(Debug)]
pub struct Oops(pub &'static str);

/// The row misses its deadline, or the whole kernel stops.
#[derive(Debug)]
pub struct Hang;

impl<T> Matcher<T> for Warning {
    fn matches(&self, _: &T) -> bool {
        false
    }

    fn kernel_symptom(&self) -> Option<Symptom> {
        Some(Symptom::Warning(self.0.into()))
    }
}

impl<T> Matcher<T> for Oops {
    fn matches(&self, _: &T) -> bool {
        false
    }

    fn kernel_symptom(&self) -> Option<Symptom> {
        Some(Symptom::Oops(self.0.into()))
    }
}

impl<T> Matcher<T> for Hang {
    fn matches(&self, _: &T) -> bool {
        false
    }

    fn kernel_symptom(&self) -> Option<Symptom> {
        Some(Symptom::Hang)
    }
}
