//! Switches that are given in the environment.

use std::env;

/// The values that clap takes for "off", so that a variable means the same to the runner and under
/// nextest.
const OFF: [&str; 7] = ["", "0", "false", "no", "off", "n", "f"];

pub(crate) fn is_set(variable: &str) -> bool {
    env::var(variable).is_ok_and(|value| !OFF.contains(&value.to_lowercase().as_str()))
}
