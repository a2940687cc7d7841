//! Branch stacks in samples: AMD's BRS and LbrExtV2, and Intel's model-specific and architectural
//! LBR.

mod branch_sampling;
mod call_stack;
mod detection;
mod filters;
mod isolation;
mod logged_events;

mod support;

harness::suite!(each_kind_of_core: true);
