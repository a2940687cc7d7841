use event::Attr;

/// A field of a PMU's events, as a sysfs `format` file such as `config:8-15,32-39` describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// 0 for `config`, 1 for `config1`, and so on.
    pub word: u8,
    /// The field's bits in that word.
    pub mask: u64,
}

impl Format {
    /// Parses a `format` file.
    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.trim().strip_prefix("config")?.split_once(':')?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (low, high): (u32, u32) = (low.parse().ok()?, high.parse().ok()?);
            mask |= (u64::MAX >> 63u32.checked_sub(high)?)
                & u64::MAX.checked_shl(low).filter(|_| low <= high)?;
        }
        Some(Self { word: if word.is_empty() { 0 } else { word.parse().ok()? }, mask })
    }

    /// Spreads `value` over the field's bits; `None` if it does not fit.
    pub fn spread(self, mut value: u64) -> Option<u64> {
        let mut word = 0;
        for bit in (0..64).filter(|bit| self.mask >> bit & 1 == 1) {
            word |= (value & 1) << bit;
            value >>= 1;
        }
        (value == 0).then_some(word)
    }

    /// `attr` with `value` added in this field; `None` if it does not fit.
    pub fn set(self, mut attr: Attr, value: u64) -> Option<Attr> {
        **[&mut attr.config, &mut attr.config1, &mut attr.config2]
            .get_mut(usize::from(self.word))? |= self.spread(value)?;
        Some(attr)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use test_case::test_case;

    #[test_case("config:8-15,32-39\n" => Some((0, 0xff_0000_ff00)))]
    #[test_case("config2:0" => Some((2, 1)))]
    #[test_case("config1:0-63" => Some((1, u64::MAX)))]
    #[test_case("config:64" => None)]
    #[test_case("config:9-8" => None)]
    #[test_case("event=0x1" => None)]
    fn parses(text: &str) -> Option<(u8, u64)> {
        Format::parse(text).map(|format| (format.word, format.mask))
    }

    #[test]
    fn a_value_spreads_over_both_ranges() {
        let event = Format::parse("config:0-7,32-35").unwrap();
        assert_eq!([event.spread(0x120), event.spread(0x1000)], [Some(0x1_0000_0020), None]);
    }

    proptest! {
        #[test]
        fn whatever_parses_holds_its_widest_value(text in "config[0-3]?:[0-9]{1,2}(-[0-9]{1,2})?(,[0-9]{1,2})?") {
            if let Some(format) = Format::parse(&text) {
                prop_assert_eq!(format.spread(u64::MAX >> format.mask.count_zeros()), Some(format.mask));
            }
        }
    }
}
