//! When samples are taken, and what each field holds.

use crate::support::extensions::{code_page_size, data_page_size, lost_samples, weight_struct};
use crate::support::rig::*;
use crate::support::time::now;
use harness::prelude::*;
use nix::libc::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME, CLOCK_TAI};
use os::memory::region;
use ring::{Ring, Sample, page_size};
use std::hint::black_box;
use workload::Pages;

const FAULTS: usize = 3;
/// `PERF_MEM_OP_NA`, and the field that it is in.
const NO_OPERATION: u64 = 1;
const OPERATION_MASK: u64 = 0x1f;
/// Bytes that the row keeps on its stack, and a dump that is long enough to reach them.
const STACK_MARK: [u8; 16] = *b"on the row stack";
const STACK_DUMP: u32 = 4096;

/// The fields that any user can sample on any kernel and architecture.
const PORTABLE: u64 = sample::IDENTIFIER
    | sample::IP
    | sample::TID
    | sample::TIME
    | sample::ADDR
    | sample::ID
    | sample::STREAM_ID
    | sample::CPU
    | sample::PERIOD
    | sample::READ
    | sample::CALLCHAIN
    | sample::RAW
    | sample::WEIGHT
    | sample::DATA_SRC
    | sample::TRANSACTION;
const REGISTERS_AND_STACK: u64 = sample::REGS_USER | sample::STACK_USER | sample::REGS_INTR;

/// The last event of each period is sampled. The result is which of twelve faults were.
#[pmu_case(own_task)]
#[test_case(1 => Vec::from_iter(1..=12))]
#[test_case(5 => vec![5, 10])]
#[test_case(12 => vec![12])]
fn sample_period(period: u64) -> Result<Vec<usize>> {
    sampled_faults(&fault_sampler().period(period).open(Target::SELF)?)
}

/// A period that is under way when the event is disabled goes on when it is enabled again.
#[pmu_case(own_task)]
#[test_case(5, 3 => vec![2, 7, 12])]
fn period_resumes(period: u64, earlier: usize) -> Result<Vec<usize>> {
    let event = fault_sampler().period(period).open(Target::SELF)?;
    fault(&event, earlier)?;
    sampled_faults(&event)
}

/// What the row knows about its faults without asking the ring.
struct Truth {
    id: u64,
    cpu: u32,
    time: std::ops::RangeInclusive<u64>,
    pages: Pages,
}

impl Truth {
    /// Whether `field` is right in the sample of the fault on `page`.
    fn agrees(&self, field: u64, page: usize, seen: &Sample) -> bool {
        let (pid, page_size) = (std::process::id(), page_size() as u64);
        let is_the_ip =
            |ip: u64| region(ip).is_ok_and(|at| at.is_code) && seen.ip.is_none_or(|own| own == ip);
        match field {
            sample::IDENTIFIER => seen.identifier == Some(self.id),
            sample::IP => seen.ip.is_some_and(is_the_ip),
            sample::TID => seen.task == Some((pid, pid)),
            sample::TIME => seen.time.is_some_and(|time| self.time.contains(&time)),
            sample::ADDR => seen.addr == Some(self.pages.address(page)),
            sample::ID => seen.id == Some(self.id),
            sample::STREAM_ID => seen.stream_id == Some(self.id),
            sample::CPU => seen.cpu == Some(self.cpu),
            sample::PERIOD => seen.period == Some(1),
            sample::READ => {
                seen.reading.as_ref().is_some_and(|reading| reading.count() == page as u64 + 1)
            }
            sample::CALLCHAIN => {
                matches!(seen.callchain.as_deref(), Some([USER_CONTEXT, ip, ..]) if is_the_ip(*ip))
            }
            // With no data of the driver's, the field is padded to a word.
            sample::RAW => seen.raw.as_deref() == Some(&[0; 4]),
            sample::REGS_USER => matches!(seen.regs_user.as_deref(), Some([ip]) if is_the_ip(*ip)),
            sample::REGS_INTR => matches!(seen.regs_intr.as_deref(), Some([ip]) if is_the_ip(*ip)),
            sample::STACK_USER => seen
                .stack_user
                .iter()
                .any(|dump| dump.windows(STACK_MARK.len()).any(|bytes| bytes == STACK_MARK)),
            sample::WEIGHT | sample::WEIGHT_STRUCT => seen.weight == Some(0),
            sample::DATA_SRC => {
                seen.data_src.is_some_and(|source| source & OPERATION_MASK == NO_OPERATION)
            }
            sample::TRANSACTION => seen.transaction == Some(0),
            sample::PHYS_ADDR => {
                seen.phys_addr.is_some_and(|address| address != 0 && address % page_size == 0)
            }
            sample::CGROUP => seen.cgroup > Some(0),
            sample::DATA_PAGE_SIZE => seen.data_page_size == Some(page_size),
            // The program's code may lie in a huge page.
            sample::CODE_PAGE_SIZE => {
                seen.code_page_size.is_some_and(|size| size.is_power_of_two() && size >= page_size)
            }
            _ => false,
        }
    }
}

/// Faults with [`STACK_MARK`] in a small frame of its own, close to the stack pointer.
#[inline(never)]
fn fault_below_mark(event: &Event) -> Result<Pages> {
    let mut mark = STACK_MARK;
    black_box(&mut mark);
    let pages = fault(event, FAULTS);
    black_box(&mut mark);
    pages
}

fn check_fields(fields: u64, clock: i32) -> Result<Holds> {
    // A minor fault is sampled once it has been served, so its page is there to be described.
    let attr = faults().config(software::MINOR_FAULTS).period(1).sample(fields).clock(clock);
    let attr =
        attr.with(flag::EXCLUDE_CALLCHAIN_KERNEL).regs_user(IP_REGISTER).regs_intr(IP_REGISTER);
    let (cpu, event) = (pin()? as u32, attr.stack_user(STACK_DUMP).open(Target::SELF)?);
    let mut ring = Ring::map(&event)?;
    let (start, pages, end) = (now(clock)?, fault_below_mark(&event)?, now(clock)?);
    let (truth, samples) =
        (Truth { id: event.id()?, cpu, time: start..=end, pages }, ring.samples()?);
    ensure!(samples.len() == FAULTS, "{} samples of {FAULTS} faults", samples.len());
    for (page, seen) in samples.iter().enumerate() {
        ensure!(seen.in_user_mode(), "a fault in user mode has misc {:#x}", seen.misc);
        let wrong = (0..u64::BITS)
            .find(|bit| fields >> bit & 1 == 1 && !truth.agrees(1 << bit, page, seen));
        if let Some(bit) = wrong {
            bail!(
                "the field of sample_type bit {bit} is wrong in {:x?}",
                Sample { stack_user: None, ..seen.clone() }
            );
        }
    }
    Ok(Holds)
}

fn interrupt_registers(host: &Host) -> Gate {
    known_registers(host)?;
    let locked = host
        .read("sys/kernel/security/lockdown")
        .is_some_and(|modes| modes.contains("[confidentiality]"));
    require(
        !locked,
        "kernel lockdown forbids sampling registers at interrupts",
        "boot without lockdown=confidentiality",
    )
}

/// A sample has exactly the fields asked for, in the documented order, and each describes the
/// fault.
#[pmu_case(own_task, procfs)]
#[test_case(0 => Holds; "none")]
#[test_case(sample::IDENTIFIER => Holds)]
#[test_case(sample::IP => Holds)]
#[test_case(sample::TID => Holds)]
#[test_case(sample::ADDR => Holds)]
#[test_case(sample::ID => Holds)]
#[test_case(sample::STREAM_ID => Holds)]
#[test_case(sample::CPU => Holds)]
#[test_case(sample::PERIOD => Holds)]
#[test_case(sample::READ => Holds)]
#[test_case(sample::CALLCHAIN => Holds)]
#[test_case(sample::RAW => Holds)]
#[test_case(sample::REGS_USER => Holds.needs(known_registers))]
#[test_case(sample::STACK_USER => Holds.needs(known_registers))]
#[test_case(sample::WEIGHT => Holds)]
#[test_case(sample::WEIGHT_STRUCT => Holds.needs(weight_struct))]
#[test_case(sample::DATA_SRC => Holds)]
#[test_case(sample::TRANSACTION => Holds)]
#[test_case(sample::REGS_INTR => Holds.needs(interrupt_registers))]
#[test_case(sample::PHYS_ADDR => Holds.needs(kernel_access))]
#[test_case(sample::CGROUP => Holds.needs(cgroups))]
#[test_case(sample::DATA_PAGE_SIZE => Holds.needs(data_page_size))]
#[test_case(sample::CODE_PAGE_SIZE => Holds.needs(code_page_size))]
#[test_case(PORTABLE => Holds; "together")]
#[test_case(PORTABLE | REGISTERS_AND_STACK => Holds.needs(interrupt_registers); "together with registers")]
fn sample_field(fields: u64) -> Result<Holds> {
    check_fields(fields, CLOCK_MONOTONIC)
}

/// A sample's time lies between two readings of the chosen clock.
#[pmu_case(own_task, procfs)]
#[test_case(CLOCK_MONOTONIC => Holds)]
#[test_case(CLOCK_MONOTONIC_RAW => Holds)]
#[test_case(CLOCK_REALTIME => Holds)]
#[test_case(CLOCK_BOOTTIME => Holds)]
#[test_case(CLOCK_TAI => Holds)]
fn sample_time(clock: i32) -> Result<Holds> {
    check_fields(sample::TIME, clock)
}

/// A leader's sample can carry the counts of its whole group. The result is those at the second
/// period's end.
#[pmu_case(own_task)]
#[test_case(3 => vec![6, 5])]
fn sample_of_group(period: u64) -> Result<Vec<u64>> {
    let leader = faults()
        .period(period)
        .sample(sample::READ)
        .read_format(format::GROUP)
        .open(Target::SELF)?;
    // The fault that ends the period has not been served yet, so it is not yet a minor one.
    let _served = tracker(0).config(software::MINOR_FAULTS).open_in(&leader)?;
    let mut ring = Ring::map(&leader)?;
    fault(&leader, 2 * period as usize)?;
    let reading =
        ring.samples()?.pop().and_then(|sample| sample.reading).context("no sample came")?;
    Ok(reading.values.iter().map(|value| value.count).collect())
}

/// A sample carries what `read` would give for its `read_format`, whether the leader or a sibling
/// takes it.
#[pmu_case(own_task)]
#[test_case(format::TIMES | format::ID, true => Holds; "times and id")]
#[test_case(format::LOST, true => Holds.needs(lost_samples); "lost")]
#[test_case(format::GROUP | format::TIMES | format::ID, true => Holds; "group")]
#[test_case(format::GROUP | format::ID, false => Holds; "group from a sibling")]
#[test_case(format::GROUP | format::ID | format::LOST, true => Holds.needs(lost_samples); "group lost")]
fn sample_read_format(bits: u64, by_leader: bool) -> Result<Holds> {
    let counting = faults().config(software::MINOR_FAULTS).read_format(bits);
    let (sampling, other) =
        (counting.period(1).sample(sample::READ), counting.config(software::PAGE_FAULTS));
    let (first, second) = if by_leader { (sampling, other) } else { (other, sampling) };
    let leader = first.open(Target::SELF)?;
    let sibling = second.without(flag::DISABLED).open_in(&leader)?;
    let sampler = if by_leader { &leader } else { &sibling };
    let mut ring = Ring::map(sampler)?;
    fault(&leader, FAULTS)?;
    let before = sampler.read()?;
    fault(&leader, 1)?;
    let (after, seen) = (
        sampler.read()?,
        ring.samples()?.pop().and_then(|sample| sample.reading).context("no sample came")?,
    );
    ensure!(seen.values == after.values, "the sample has {seen:?}, but read gives {after:?}");
    let is_between = before.enabled <= seen.enabled
        && seen.enabled <= after.enabled
        && seen.running == seen.enabled;
    ensure!(is_between, "the times of {seen:?} are not between those of {before:?} and {after:?}");
    Ok(Holds)
}

/// A sample that is taken in the kernel has the task's user registers and stack, and the kernel's
/// own registers.
#[pmu_case(kernel_access, interrupt_registers)]
#[test_case(=> Holds)]
fn sample_in_kernel() -> Result<Holds> {
    let attr = switches()
        .period(1)
        .sample(sample::IP | REGISTERS_AND_STACK)
        .regs_user(IP_REGISTER)
        .regs_intr(IP_REGISTER);
    let event = attr.stack_user(64).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.during(leave_the_cpu)??;
    let seen = ring.samples()?.pop().context("no sample came")?;
    ensure!(seen.misc & misc::MODE == misc::KERNEL, "the sample has misc {:#x}", seen.misc);
    let is_code = |ip: u64| region(ip).is_ok_and(|at| at.is_code);
    ensure!(
        matches!(seen.regs_user.as_deref(), Some([ip]) if is_code(*ip)),
        "wrong user registers in {seen:x?}"
    );
    ensure!(
        matches!(seen.regs_intr.as_deref(), Some([ip]) if Some(*ip) == seen.ip),
        "wrong registers in {seen:x?}"
    );
    ensure!(seen.stack_user.as_ref().is_some_and(|dump| dump.len() == 64), "no stack in {seen:x?}");
    Ok(Holds)
}

/// The idle task has no user mode, so its samples have no user registers, stack or frames.
#[pmu_case(disposable, system_wide, kernel_access, known_registers, first_pid_namespace)]
#[test_case(=> Holds)]
fn sample_of_idle_task() -> Result<Holds> {
    let fields = sample::TID | sample::CALLCHAIN | sample::REGS_USER | sample::STACK_USER;
    let attr =
        switches().period(1).sample(fields).regs_user(IP_REGISTER).stack_user(64).max_stack(4);
    let event = attr.open(Target::cpu(pin()?))?;
    let mut ring = Ring::map(&event)?;
    for _ in 0..100 {
        event.during(leave_the_cpu)??;
        let Some(seen) = ring.samples()?.into_iter().find(|sample| sample.task == Some((0, 0)))
        else {
            continue;
        };
        let has_user_frames =
            seen.callchain.as_ref().is_some_and(|chain| chain.contains(&USER_CONTEXT));
        let is_bare =
            seen.regs_user == Some(vec![]) && seen.stack_user == Some(vec![]) && !has_user_frames;
        ensure!(is_bare, "the idle task has the sample {seen:x?}");
        return Ok(Holds);
    }
    Err(unlucky("the CPU was never idle"))
}

/// A stack dump that would not fit in a record is cut to what does.
#[pmu_case(own_task, known_registers)]
#[test_case(=> Holds)]
fn longest_stack_dump() -> Result<Holds> {
    const LONGEST: u32 = 65_528;
    let event =
        fault_sampler().sample(sample::STACK_USER).stack_user(LONGEST).open(Target::SELF)?;
    let mut ring =
        Ring::map_pages(&event, (128usize << 10).div_ceil(page_size()), ring::Mode::Keep)?;
    let pages = fault(&event, 1)?;
    let (size, samples) = (ring.head(), ring.samples()?);
    ensure!(
        hits(&samples, &pages) == 1 && size <= LONGEST.into(),
        "{} samples in {size} bytes",
        samples.len()
    );
    Ok(Holds)
}

/// A page that is not there yet has no size and no physical address.
#[pmu_case(kernel_access, data_page_size)]
#[test_case(=> (Some(0), Some(0)))]
fn sample_of_absent_page() -> Result<(Option<u64>, Option<u64>)> {
    let event =
        fault_sampler().sample(sample::DATA_PAGE_SIZE | sample::PHYS_ADDR).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    fault(&event, 2)?;
    let seen = ring.samples()?.pop().context("no sample came")?;
    Ok((seen.data_page_size, seen.phys_addr))
}

/// So has an event without an address, even if the address itself is not asked for.
#[pmu_case(kernel_access, data_page_size)]
#[test_case(sample::PHYS_ADDR => 0)]
#[test_case(sample::DATA_PAGE_SIZE => 0)]
fn sample_without_address(field: u64) -> Result<u64> {
    let event = switches().period(1).sample(field).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.during(|| (0..3).try_for_each(|_| leave_the_cpu()))??;
    let values =
        ring.samples()?.into_iter().filter_map(|sample| sample.phys_addr.or(sample.data_page_size));
    values.max().context("no sample came")
}

/// Samples go into a backward ring newest first. The result is which faults they are of.
#[pmu_case(own_task)]
#[test_case(=> vec![3, 2, 1])]
fn backward_samples() -> Result<Vec<usize>> {
    let event = fault_sampler().with(flag::WRITE_BACKWARD).open(Target::SELF)?;
    let ring = Ring::map_pages(&event, 1, ring::Mode::Overwrite)?;
    let pages = fault(&event, FAULTS)?;
    let samples = ring.newest_first().into_iter().filter_map(ring::Record::into_sample);
    samples.map(|sample| ordinal(&pages, sample.addr.unwrap_or(0))).collect()
}
