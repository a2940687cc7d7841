use crate::abi::format;

/// Data from the kernel ended before its layout did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the kernel's data is shorter than its layout requires")]
pub struct Truncated;

/// Reads native-endian fields from the front of a byte string.
#[derive(Debug)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// Takes `len` bytes.
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8], Truncated> {
        let (taken, rest) = self.0.split_at_checked(len).ok_or(Truncated)?;
        self.0 = rest;
        Ok(taken)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Truncated> {
        self.bytes(N)?.try_into().map_err(|_| Truncated)
    }

    /// Takes two bytes.
    pub fn u16(&mut self) -> Result<u16, Truncated> {
        self.array().map(u16::from_ne_bytes)
    }

    /// Takes four bytes.
    pub fn u32(&mut self) -> Result<u32, Truncated> {
        self.array().map(u32::from_ne_bytes)
    }

    /// Takes eight bytes.
    pub fn u64(&mut self) -> Result<u64, Truncated> {
        self.array().map(u64::from_ne_bytes)
    }

    /// Takes eight bytes if `present`.
    pub fn u64_if(&mut self, present: bool) -> Result<Option<u64>, Truncated> {
        present.then(|| self.u64()).transpose()
    }

    /// Takes `count` words.
    pub fn words(&mut self, count: u64) -> Result<Vec<u64>, Truncated> {
        (0..count).map(|_| self.u64()).collect()
    }
}

/// One event's part of a [`Reading`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    /// The count.
    pub count: u64,
    /// With [`format::ID`].
    pub id: Option<u64>,
    /// With [`format::LOST`].
    pub lost: Option<u64>,
}

/// What `read` returns, and what `PERF_SAMPLE_READ` puts in a sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Nanoseconds enabled, with [`format::ENABLED`].
    pub enabled: Option<u64>,
    /// Nanoseconds on the PMU, with [`format::RUNNING`].
    pub running: Option<u64>,
    /// One value, or with [`format::GROUP`] one per member.
    pub values: Vec<Value>,
}

impl Reading {
    /// Parses the layout that `read_format` selects.
    pub fn parse(cursor: &mut Cursor, read_format: u64) -> Result<Self, Truncated> {
        let has = |bit| read_format & bit != 0;
        let count_or_members = cursor.u64()?;
        let enabled = cursor.u64_if(has(format::ENABLED))?;
        let running = cursor.u64_if(has(format::RUNNING))?;
        let members = if has(format::GROUP) { count_or_members } else { 1 };
        let values = (0..members).map(|_| {
            Ok(Value {
                count: cursor.u64_if(has(format::GROUP))?.unwrap_or(count_or_members),
                id: cursor.u64_if(has(format::ID))?,
                lost: cursor.u64_if(has(format::LOST))?,
            })
        });
        Ok(Self { enabled, running, values: values.collect::<Result<_, _>>()? })
    }

    /// The count of the event, or of the group's leader.
    pub fn count(&self) -> u64 {
        self.values.first().map_or(0, |value| value.count)
    }

    /// Time enabled and time running; zero for one that was not asked for.
    pub fn times(&self) -> (u64, u64) {
        (self.enabled.unwrap_or(0), self.running.unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn parse(words: &[u64], read_format: u64) -> Result<Reading, Truncated> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        Reading::parse(&mut Cursor(&bytes), read_format)
    }

    #[test]
    fn enabled_comes_before_running() {
        let reading = parse(&[7, 100, 40], format::TIMES).unwrap();
        assert_eq!((reading.count(), reading.times()), (7, (100, 40)));
    }

    #[test]
    fn a_group_has_a_value_a_member() {
        let reading =
            parse(&[2, 100, 7, 70, 8, 80], format::GROUP | format::ENABLED | format::ID).unwrap();
        assert_eq!(reading.values[1], Value { count: 8, id: Some(80), lost: None });
    }

    proptest! {
        #[test]
        fn never_yields_more_than_it_was_given(words: Vec<u64>, read_format in 0..32u64) {
            if let Ok(reading) = parse(&words, read_format) {
                prop_assert!(reading.values.len() <= words.len());
            }
        }
    }
}
