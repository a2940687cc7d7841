//! The `arm` suite: the driver of Arm's architectural PMU, and arm64's rules for breakpoints.

mod breakpoints;
mod counting;
mod events;
mod formats;
mod groups;
mod programming;
mod sampling;
mod user_access;

mod support;

harness::suite!(each_kind_of_core: true);
