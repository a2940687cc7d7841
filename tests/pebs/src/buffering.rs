//! When records leave the hardware's buffer, and what the count is while the hardware reloads its
//! own counter.

use crate::support::*;
use harness::prelude::*;
use os::process::Child;
use ring::{Ring, Sample};
use std::time::Duration;

/// The ways in which the driver can run a precise event.
#[derive(Clone, Copy, Debug)]
enum Mode {
    /// Large PEBS: records wait in the buffer, and the hardware reloads the counter.
    Large,
    /// A call chain needs an interrupt for each record, but the hardware still reloads.
    Reloading,
    /// With `wakeup_events` the driver does both.
    Single,
}
use Mode::*;

fn branches_in(mode: Mode) -> Result<Attr> {
    Ok(match mode {
        Large => branches()?,
        Reloading => {
            branches()?.sample(sample::CALLCHAIN).with(flag::EXCLUDE_CALLCHAIN_KERNEL).max_stack(1)
        }
        Single => branches()?.wakeup(1),
    })
}

#[derive(Debug, PartialEq)]
enum Delivery {
    Buffered,
    AtOnce,
}
use Delivery::*;

fn with_segment_register(attr: Attr) -> Attr {
    const PERF_REG_X86_CS: u64 = 1 << 10;
    attr.sample(sample::REGS_INTR).regs_intr(PERF_REG_X86_CS)
}

/// Records wait in the buffer only if a sample needs nothing that they lack. Reading the event
/// drains them.
#[pmu_case(pebs)]
#[test_case(|attr| attr.sample(sample::TID | sample::ADDR) => Buffered; "task and address")]
#[test_case(|attr| attr.sample(sample::TIME) => Buffered.needs(adaptive); "time")]
#[test_case(|attr| attr.sample(sample::TIME) => AtOnce.needs(haswell); "time without a tsc in the record")]
#[test_case(|attr| attr.sample(sample::TIME).clock(1) => AtOnce; "another clock")]
#[test_case(|attr| attr.wakeup(1) => AtOnce; "wakeup events")]
#[test_case(with_segment_register => AtOnce.since("pebs-large-registers", Buffered); "segment register")]
fn delivery(change: fn(Attr) -> Attr) -> Result<Delivery> {
    pin()?;
    // A context switch drains the buffer too.
    let (has_waited, is_drained) = without_preemption(|| {
        // With `PREEMPT_RT` each wakeup is a thread's work.
        let _alone = Alone::start();
        let event = change(branches()?).open(Target::SELF)?;
        let ring = Ring::map(&event)?;
        let (has_waited, is_drained) = event.during(|| {
            run_loop(TURNS);
            (ring.is_empty(), event.count().map(|_| !ring.is_empty()))
        })?;
        undisturbed_count(&event)?;
        Ok((has_waited, is_drained?))
    })?;
    ensure!(is_drained, "there is no sample even after a read");
    Ok(if has_waited { Buffered } else { AtOnce })
}

/// The count is right at each read, whoever reloads the counter, and there is a sample for each
/// period of it.
#[pmu_case(pebs)]
#[test_case(Large => Holds)]
#[test_case(Reloading => Holds)]
#[test_case(Single => Holds)]
fn count_and_samples(mode: Mode) -> Result<Holds> {
    /// The few branches at each overflow that the hardware may miss.
    const SLACK: u64 = PERIOD / 8;
    pin()?;
    let event = branches_in(mode)?.open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    // The first two stretches tell how many branches the row's own code has. One read comes before
    // another record does.
    let stretches = [1, 1, 3 * PERIOD + PERIOD / 8, PERIOD / 4, PERIOD / 4, 2 * PERIOD];
    let counts = event.during(|| stretches.map(|turns| (run_loop(turns), event.count()).1))?;
    let (total, records) = (undisturbed_count(&event)?, ring.drain()?);
    allow_for_throttling(&records)?;
    let counts = counts.into_iter().collect::<Result<Vec<_>, _>>()?;
    let own = counts[1].wrapping_sub(counts[0]);
    for place in 2..stretches.len() {
        let (turns, gain) = (stretches[place], counts[place].wrapping_sub(counts[place - 1]));
        let right = turns - SLACK..=turns + own + PERIOD / 3;
        ensure!(
            right.contains(&gain),
            "{turns} turns added {gain} branches to the count, and not {right:?}"
        );
    }
    let samples = records.into_iter().filter_map(ring::Record::into_sample).count() as u64;
    ensure!(
        samples.abs_diff(total / PERIOD) <= 1,
        "{samples} samples in {} periods",
        total / PERIOD
    );
    Ok(Holds)
}

/// With large PEBS the kernel does not see each reload, so the first page cannot tell the count.
/// The result is whether it offers `rdpmc`.
#[pmu_case(pebs, rdpmc_is_on)]
#[whether("the page offers rdpmc")]
#[test_case(Large => false)]
#[test_case(Single => true)]
fn user_access(mode: Mode) -> Result<bool> {
    let event = branches_in(mode)?.open(Target::SELF)?;
    Ok(Ring::map(&event)?.user_times().can_rdpmc)
}

/// A CPU that comes back while the buffers are in use is given its own again. The result is the
/// samples of eight periods there.
#[pmu_case(pebs, hotplug, one_kind_of_core("haswell"))]
#[test_case(=> exact_or(host, PERIODS - 1..=PERIODS, PERIODS - 1..=PERIODS + 1))]
fn buffer_of_revived_cpu() -> Result<u64> {
    pin()?;
    // The first precise event would give every CPU a buffer, so it is opened before.
    let event = branches()?.open(Target::SELF)?;
    pin_to_revived_cpu()?;
    Ok(samples_in_group(&event, &event, || _ = run_loop(TURNS))?.len() as u64)
}

/// A CPU that has been offline gives records with the same fields as before. The result is the
/// samples of eight periods, with registers.
#[pmu_case(pebs, adaptive, hotplug)]
#[test_case(=> (PERIODS - 1..=PERIODS + 1).since("pebs-size-after-hotplug", 0..=PERIODS - 2))]
fn same_fields_after_hotplug() -> Result<u64> {
    let host = host::current();
    let cpu = spare_cpu(host).context("no CPU can go offline")?;
    let covers = |pmu: &&host::Pmu| pmu.cpus("cpus").is_none_or(|cpus| cpus.contains(&cpu));
    let pmu = host.core_pmus().into_iter().find(covers).context("the CPU has no core PMU")?;
    let attr = precise_on(pmu, 0x00c4).sample(sample::REGS_INTR).regs_intr(1);
    let samples = || -> Result<u64> {
        affinity::pin_to(cpu)?;
        let event = attr.open(Target::SELF)?;
        Ok(samples_in_group(&event, &event, || _ = run_loop(TURNS))?.len() as u64)
    };
    ensure!(samples()? >= PERIODS - 1, "samples are missing before the CPU goes offline");
    drop(SysfsSetting::new(&online_file(cpu), "0")?);
    let after = samples();
    reset_pebs_data_cfg(cpu);
    after
}

/// A buffer that fills up is drained by an interrupt, and loses nothing. The result is the
/// percentage of periods that have a sample.
#[pmu_case(pebs)]
#[test_case(=> exact_or(host, 99..=100, 95..=101))]
fn full_buffer() -> Result<u64> {
    /// The buffer has 64 KiB, and a record with registers at least 176 bytes.
    const RECORDS: u64 = 500;
    const SHORT_PERIOD: u64 = 257;
    pin()?;
    let event = branches()?
        .period(SHORT_PERIOD)
        .sample(sample::REGS_INTR)
        .regs_intr(1)
        .open(Target::SELF)?;
    let samples = samples_in_group(&event, &event, || _ = run_loop(RECORDS * SHORT_PERIOD))?;
    Ok(100 * samples.len() as u64 / RECORDS)
}

/// Two events that ask for different fields share the buffer, and each gets its own samples with
/// its own fields.
#[pmu_case(pebs, known_core)]
#[test_case(=> Holds)]
fn two_events() -> Result<Holds> {
    const ALL_STORES: u64 = 0x82d0;
    pin()?;
    let (first, second) = (
        branches()?.open(Target::SELF)?,
        precise(ALL_STORES)?.period(PERIOD + 4).sample(sample::ADDR).open(Target::SELF)?,
    );
    let (mut word, mut marked, mut of_stores) = (0, Default::default(), Ok(vec![]));
    // The second event changes the size of records while those of the first are in the buffer.
    let of_branches = samples_in_group(&first, &first, || {
        run_loop(TURNS);
        of_stores = samples_in_group(&second, &second, || {
            marked = workload::x86_paths::marked_loop(&mut word, TURNS)
        });
    })?;
    let (of_branches, of_stores) = (within(marked, of_branches)?, within(marked, of_stores?)?);
    ensure!(
        of_branches.len() as u64 > PERIODS + 3,
        "the first event has {} samples of two loops",
        of_branches.len()
    );
    ensure!(
        common(&of_branches, |sample| sample.ip)? == Some(marked.branch),
        "the first event's samples are not of the branch"
    );
    let store = common(&of_stores, |sample| (sample.ip, sample.addr))?;
    ensure!(
        store == (Some(marked.store), Some(&raw const word as u64)),
        "the second event's samples have {store:x?}"
    );
    Ok(Holds)
}

/// A record does not say whose it is, so a context switch drains the buffer. A child runs the loop
/// under an event for its whole CPU. The result is whether the samples name the child.
#[pmu_case(pebs, system_wide)]
#[whether("the samples name the child")]
#[test_case(=> true.since("cpu-wide-sched-task", false))]
fn drained_at_context_switch() -> Result<bool> {
    let (cpu, marked) = (pin()?, run_loop(1));
    let _alone = Alone::start();
    // With an event of its own, a task's switch takes another path through the kernel.
    let _own = Attr::software(software::DUMMY)
        .with(flag::INHERIT | flag::EXCLUDE_KERNEL)
        .open(Target::SELF)?;
    let mut child = Child::fork(Duration::from_secs(10), |link| {
        let turn = link.hear().map(|_| run_loop(TURNS)).and_then(|_| link.tell(0));
        i32::from(turn.and_then(|()| link.hear()).is_err())
    })?;
    let (event, mut turn) = (branches()?.sample(sample::TID).open(Target::cpu(cpu))?, Ok(0));
    let samples = samples_in_group(&event, &event, || {
        turn = child.link.tell(0).and_then(|()| child.link.hear())
    })?;
    let (_, pid) = (turn?, child.pid() as u32);
    Ok(within(marked, samples)?.iter().all(|sample: &Sample| sample.task == Some((pid, pid))))
}
