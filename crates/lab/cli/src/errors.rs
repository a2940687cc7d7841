//! From an error to a message and a status.

use lab::Usage;
use report::Status;

/// Prints an error, and gives `status` unless the error is one of usage.
pub fn complain(error: &anyhow::Error, status: Status) -> u8 {
    report::note!("error: {error:#}");
    (if error.is::<Usage>() { Status::Usage } else { status }) as u8
}
