//! Takes the steps of a program, and gives their transcript. Nothing here judges.
//!
//! The caller only conducts: a program's tasks are its children. They share a [`board`], on which
//! they find their steps, leave their outcomes and pass the turn. A task allocates nothing, so that
//! it does little that its program does not say.

#![allow(unsafe_code)]

mod board;
mod calls;
mod rings;
mod signals;
mod stage;
mod task;
mod transcript;

pub use calls::GETPGID_IN_THE_KERNEL;
pub use stage::{Cgroups, Stage};
pub use transcript::{Detail, Ending, Meters, Outcome, Page, Signals, Span, Transcript};
