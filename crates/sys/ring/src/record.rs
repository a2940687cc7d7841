//! Splits the bytes of a ring into records.

use crate::body::{Body, Record, side_band};
use crate::{Malformed, Sample};
use event::abi::{flag, record, sample};
use event::{Attr, Cursor, Truncated};

const HEADER_SIZE: usize = 8;

fn next(stream: &mut Cursor, attr: &Attr) -> Result<Record, Malformed> {
    let (kind, misc, size) = (stream.u32()?, stream.u16()?, stream.u16()?);
    let mut cursor =
        Cursor(stream.bytes(usize::from(size).checked_sub(HEADER_SIZE).ok_or(Truncated)?)?);
    if kind == record::SAMPLE {
        let body = Body::Sample(Box::new(Sample::parse(cursor, misc, attr)?));
        return Ok(Record { kind, misc, body, sample_id: vec![] });
    }
    const IDENTIFYING: u64 = sample::TID
        | sample::TIME
        | sample::ID
        | sample::STREAM_ID
        | sample::CPU
        | sample::IDENTIFIER;
    let id_words = if attr.flags & flag::SAMPLE_ID_ALL == 0 {
        0
    } else {
        (attr.sample_type & IDENTIFYING).count_ones()
    };
    let own = cursor.bytes(cursor.0.len().checked_sub(8 * id_words as usize).ok_or(Truncated)?)?;
    Ok(Record {
        kind,
        misc,
        body: side_band(kind, misc, Cursor(own), attr)?,
        sample_id: cursor.words(id_words.into())?,
    })
}

impl Record {
    /// The record at the start of `bytes`, which an event with this attr has written.
    pub fn parse(bytes: &[u8], attr: &Attr) -> Result<Self, Malformed> {
        next(&mut Cursor(bytes), attr)
    }
}

/// The records in `bytes`. The first error is the last item.
pub(crate) fn parse(bytes: &[u8], attr: &Attr) -> Vec<Result<Record, Malformed>> {
    let (mut stream, mut records) = (Cursor(bytes), Vec::new());
    while !stream.0.is_empty() && !matches!(records.last(), Some(Err(_))) {
        records.push(next(&mut stream, attr));
    }
    records
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn encode(kind: u32, words: &[u64]) -> Vec<u8> {
        let size = (HEADER_SIZE + 8 * words.len()) as u16;
        let header = [&kind.to_ne_bytes()[..], &[0, 0], &size.to_ne_bytes()].concat();
        header.into_iter().chain(words.iter().flat_map(|word| word.to_ne_bytes())).collect()
    }

    fn any_record() -> impl Strategy<Value = (Vec<u8>, Body)> {
        (0..4, any::<u64>(), any::<u64>()).prop_map(|(choice, a, b)| match choice {
            0 => (encode(record::LOST, &[a, b]), Body::Lost { id: a, count: b }),
            1 => (
                encode(record::THROTTLE, &[a, b, b]),
                Body::Throttle { time: a, id: b, stream_id: b },
            ),
            2 => (
                encode(record::UNTHROTTLE, &[a, b, b]),
                Body::Unthrottle { time: a, id: b, stream_id: b },
            ),
            _ => {
                let sample = Sample { ip: Some(a), period: Some(b), ..Sample::default() };
                (encode(record::SAMPLE, &[a, b]), Body::Sample(Box::new(sample)))
            }
        })
    }

    fn bodies(bytes: &[u8]) -> Result<Vec<Body>, Malformed> {
        let attr = Attr::raw(0).sample(sample::IP | sample::PERIOD);
        parse(bytes, &attr).into_iter().map(|record| Ok(record?.body)).collect()
    }

    proptest! {
        #[test]
        fn reads_back_any_sequence(records in prop::collection::vec(any_record(), 0..20)) {
            let (bytes, written): (Vec<_>, Vec<_>) = records.into_iter().unzip();
            prop_assert_eq!(bodies(&bytes.concat()), Ok(written));
        }

        #[test]
        fn a_cut_record_is_an_error((bytes, _) in any_record(), cut in 1..24usize) {
            prop_assert_eq!(bodies(&bytes[..bytes.len() - cut]), Err(Malformed::Truncated));
        }

        #[test]
        fn survives_any_contents(kind in 0..24u32, words in prop::collection::vec(0..4u64, 0..40), bits: u64) {
            let attr = Attr::raw(0).sample(bits).read_format(bits >> 32).with(bits).regs_user(3).regs_intr(1);
            prop_assert_eq!(parse(&encode(kind, &words), &attr).len(), 1);
        }
    }

    #[test]
    fn a_size_of_zero_does_not_loop() {
        assert_eq!(bodies(&[0; 64]), Err(Malformed::Truncated));
    }

    #[test]
    fn a_sample_with_a_field_too_many_is_an_error() {
        assert_eq!(bodies(&encode(record::SAMPLE, &[1, 2, 3])), Err(Malformed::Excess(8)));
    }
}
