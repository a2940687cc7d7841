//! The `generated` suite: programs that nobody wrote, held to written rules.

mod batch;
mod pinned;
mod themes;

harness::suite!(runs_programs: true, uses: harness::Uses::AnyEvent);
