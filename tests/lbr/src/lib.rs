//! Branch stacks in samples: AMD's LbrExtV2, and Intel's model-specific and architectural LBR.

mod call_stack;
mod filters;
mod isolation;
mod logged_events;

mod support;

harness::suite!(each_kind_of_core: true);
