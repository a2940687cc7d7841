//! Tells a kernel that hangs from a job that only has nothing to say.

use std::time::Duration;

/// What to do about a guest that has said nothing.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Next {
    Wait,
    /// Ask its init for a sign of life.
    Ping,
    /// Take its kernel for hung.
    GiveUp,
}

/// How long a guest has been silent. It is counted in polls, and not by the clock, which goes on
/// while the lab is suspended.
#[derive(Debug, Default)]
pub(super) struct Silence {
    of_guest: Duration,
    /// An answer to a ping does not end this one.
    of_job: Duration,
    has_pinged: bool,
}

impl Silence {
    pub fn init_answered(&mut self) {
        *self = Self { of_job: self.of_job, ..Self::default() };
    }

    /// Counts `time` more. The guest has `timeout` to say anything, and its init may speak for the
    /// job until the job has been silent for `patience`.
    pub fn extend(&mut self, time: Duration, timeout: Duration, patience: Duration) -> Next {
        self.of_guest += time;
        self.of_job += time;
        if self.of_guest > timeout {
            return Next::GiveUp;
        }
        if self.of_guest > timeout / 2 && self.of_job < patience && !self.has_pinged {
            self.has_pinged = true;
            return Next::Ping;
        }
        Next::Wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    const DAY: u64 = 86_400;

    /// The result is the second in which the lab gives up, with a timeout of 100.
    #[test_case(40, true => Some(101); "an ordinary row")]
    #[test_case(1200, true => Some(1274); "a long row that never ends")]
    #[test_case(1200, false => Some(101); "a dead kernel under a long row")]
    #[test_case(u64::MAX, true => None; "a quiet program")]
    fn a_silent_job(patience: u64, init_answers: bool) -> Option<u64> {
        let (mut silence, seconds) = (Silence::default(), Duration::from_secs);
        for second in 1..DAY {
            match silence.extend(seconds(1), seconds(100), seconds(patience)) {
                Next::GiveUp => return Some(second),
                Next::Ping if init_answers => silence.init_answered(),
                _ => {}
            }
        }
        None
    }
}
