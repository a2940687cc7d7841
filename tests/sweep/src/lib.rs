//! The `sweep` suite: an overflow or a failure at each point of one of the kernel's paths.

mod allocations;
mod overflows;
mod races;
mod rollback;

mod support;

// A whole sweep has thousands of points.
harness::suite!(each_kind_of_core: true, deadline: std::time::Duration::from_secs(600));
