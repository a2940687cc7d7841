//! An attr in the kernel's own words, for traces and reproducers.

use crate::abi::{branch, flag, format, hardware, kind, sample, software};
use crate::{Attr, Result};
use os::trace;

/// The names of the bits of `value`, and any others as a number.
fn bits(value: u64, names: &[(&str, u64)]) -> String {
    let known = names.iter().filter(|(_, bit)| value & bit != 0);
    let others = known.clone().fold(value, |others, (_, bit)| others & !bit);
    let words = known
        .map(|(name, _)| name.to_string())
        .chain((others != 0).then(|| format!("{others:#x}")));
    words.collect::<Vec<_>>().join(" | ")
}

/// What a call gave, as a trace has it.
pub fn outcome(result: Result<i64>) -> trace::Outcome {
    result.map_err(|error| format!("{:?}", error.errno))
}

impl Attr {
    fn named_config(&self) -> Option<String> {
        let names = match self.kind {
            kind::HARDWARE => hardware::NAMES,
            kind::SOFTWARE => software::NAMES,
            _ => &[],
        };
        names.iter().find(|(_, config)| *config == self.config).map(|(name, _)| name.to_string())
    }

    /// Each field but the type that is not zero, as `struct perf_event_attr` names it.
    pub(crate) fn fields(&self) -> Vec<(String, String)> {
        let hex = |value: u64| if value == 0 { String::new() } else { format!("{value:#x}") };
        let has = |bit| self.flags & bit != 0;
        let values = [
            ("size", self.size.to_string()),
            ("config", self.named_config().unwrap_or(hex(self.config))),
            ("config1", hex(self.config1)),
            ("config2", hex(self.config2)),
            (if has(flag::FREQ) { "sample_freq" } else { "sample_period" }, hex(self.period)),
            ("sample_type", bits(self.sample_type, sample::NAMES)),
            ("read_format", bits(self.read_format, format::NAMES)),
            (
                if has(flag::WATERMARK) { "wakeup_watermark" } else { "wakeup_events" },
                hex(self.wakeup.into()),
            ),
            ("bp_type", hex(self.bp_type.into())),
            ("branch_sample_type", bits(self.branch_sample_type, branch::NAMES)),
            ("sample_regs_user", hex(self.regs_user)),
            ("sample_stack_user", hex(self.stack_user.into())),
            ("clockid", hex((self.clockid as u32).into())),
            ("sample_regs_intr", hex(self.regs_intr)),
            ("sample_max_stack", hex(self.max_stack.into())),
            ("precise_ip", hex((self.flags & flag::precise_ip(3)) / flag::precise_ip(1))),
        ];
        let set = values
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.into(), value));
        let flags = flag::NAMES
            .iter()
            .filter(|(_, bit)| has(*bit))
            .map(|(name, _)| (name.to_lowercase(), "1".into()));
        set.chain(flags).collect()
    }

    /// Whether [`Attr::fields`] tells all of it.
    pub(crate) fn has_only_named_fields(&self) -> bool {
        let named = flag::NAMES.iter().fold(flag::precise_ip(3), |named, (_, bit)| named | bit);
        self.stray_byte.is_none() && self.flags & !named == 0 && self.size <= Self::SIZE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fields_that_are_set_are_named() {
        let attr = Attr::hardware(hardware::CYCLES)
            .frequency(16)
            .sample(sample::IP | 1 << 60)
            .with(flag::precise_ip(2));
        let words: Vec<String> =
            attr.fields().iter().map(|(name, value)| format!("{name}={value}")).collect();
        let wanted = "size=112, config=PERF_COUNT_HW_CPU_CYCLES, sample_freq=0x10, \
                      sample_type=PERF_SAMPLE_IP | 0x1000000000000000, precise_ip=0x2, freq=1";
        assert_eq!(words.join(", "), wanted);
    }
}
