//! From the writes that one event caused to facts that do not depend on their order.

use super::registers::Named;
use lab_link::{Register, Write};
use report::behaviour::{Fact, Subject, Topic};
use std::collections::BTreeMap;

/// `MSR_IA32_DS_AREA` holds an address of the kernel's.
const ADDRESSES: [Register; 1] = [Register::Msr(0x600)];
/// IBS keeps its progress in its control, which the driver writes back.
const PROGRESS: [&str; 2] = ["fetch_cnt", "opcurcnt"];

/// For each field, the bits that any write set, and for each register what it was left with.
fn fields(writes: &[Write]) -> Vec<(String, String)> {
    let mut values = BTreeMap::<String, u64>::new();
    let mut last = BTreeMap::new();
    for Write { register, value, .. } in
        writes.iter().filter(|it| !ADDRESSES.contains(&it.register))
    {
        let (named, mut rest, mut steady) = (Named::of(*register), *value, *value);
        for (field, shift, width) in named.fields {
            let mask = (u64::MAX >> (64 - width)) << shift;
            rest &= !mask;
            if PROGRESS.contains(field) {
                steady &= !mask;
            } else {
                *values.entry(format!("{} {field}", named.family)).or_default() |=
                    (value & mask) >> shift;
            }
        }
        let others = if named.fields.is_empty() { "" } else { " other bits" };
        *values.entry(format!("{}{others}", named.family)).or_default() |= rest;
        // What is still enabled once the event has gone.
        let switches = named.fields.iter().filter(|(field, ..)| field.ends_with("en"));
        last.insert(named.name(), switches.fold(0, |on, (_, shift, _)| on | steady & 1 << shift));
    }
    values.extend(last.into_iter().map(|(name, on)| (format!("{name} enabled afterwards"), on)));
    values
        .into_iter()
        .filter(|(_, value)| *value != 0)
        .map(|(name, value)| (name, format!("{value:#x}")))
        .collect()
}

/// Which registers of each row of them were given something other than zero.
fn places(writes: &[Write]) -> Vec<(String, String)> {
    let mut rows = BTreeMap::<String, std::collections::BTreeSet<u32>>::new();
    for named in
        writes.iter().filter(|write| write.value != 0).map(|write| Named::of(write.register))
    {
        if let Some(index) = named.index {
            rows.entry(named.family).or_default().insert(index);
        }
    }
    rows.into_iter().map(|(family, used)| (format!("{family} used"), format!("{used:?}"))).collect()
}

pub fn facts(subject: &Subject, writes: &[Write]) -> Vec<Fact> {
    let mut values = if subject.topic == Topic::Counters { places(writes) } else { fields(writes) };
    // An event for which nothing is written any more must still be compared.
    values.push((String::new(), "tried".into()));
    let fact = |(aspect, value): (String, String)| Fact {
        subject: subject.clone(),
        kind: aspect.clone(),
        aspect,
        value,
    };
    values.into_iter().map(fact).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(msr: u32, value: u64) -> Write {
        Write { cpu: Some(0), register: Register::Msr(msr), value }
    }

    #[test]
    fn neither_the_order_of_registers_nor_progress_nor_addresses_count() {
        let (on, off, global) =
            (write(0xc001_0200, 0x40_09c0), write(0xc001_0200, 0x9c0), write(0xc000_0301, 1));
        let one = fields(&[on, global, write(0x600, 0x1000), write(0xc001_1033, 7 << 32 | 9), off]);
        assert_eq!(
            one,
            fields(&[global, write(0xc001_1033, 9), on, on, off, write(0x600, 0x2000)])
        );
        assert!(one.contains(&("MSR_F15H_PERF_CTL umask".into(), "0x9".into())));
        assert_ne!(fields(&[on, off]), fields(&[off, on]));
    }
}
