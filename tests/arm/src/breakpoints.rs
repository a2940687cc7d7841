//! arm64's rules for breakpoints and watchpoints, which need debug registers but no PMU.

use crate::support::events::USER_ONLY;
use harness::prelude::*;
use std::hint::black_box;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

const READ: u32 = breakpoint::READ_WRITE & !breakpoint::WRITE;
/// A watchpoint covers bytes of one aligned doubleword.
const DOUBLEWORD: usize = 8;
const INSTRUCTION: u64 = 4;
/// The architecture has at least two and at most 16 of each kind, without extensions that Linux
/// does not use.
const MOST_REGISTERS: usize = 16;

/// Memory that nothing else touches, with a doubleword for each register.
#[repr(align(256))]
struct Watched([AtomicU8; DOUBLEWORD * MOST_REGISTERS]);

impl Watched {
    fn new() -> Box<Self> {
        Box::new(Self([const { AtomicU8::new(1) }; DOUBLEWORD * MOST_REGISTERS]))
    }

    fn address(&self, offset: usize) -> u64 {
        self.0[offset].as_ptr() as u64
    }

    fn write(&self, offset: usize) {
        black_box(&self.0[offset]).store(0, Relaxed);
    }

    fn read(&self, offset: usize) {
        black_box(black_box(&self.0[offset]).load(Relaxed));
    }
}

fn watch(access: u32, address: u64, len: u64) -> Attr {
    Attr::new(kind::BREAKPOINT, 0)
        .with(USER_ONLY | flag::DISABLED)
        .bp_type(access)
        .config1(address)
        .config2(len)
}

#[inline(never)]
fn landmark() {
    black_box("a body that the linker cannot share with another of Arm's functions");
}

fn at_landmark(len: u64) -> Attr {
    watch(breakpoint::EXECUTE, black_box(landmark as fn()) as usize as u64, len)
}

fn debug_registers(host: &Host) -> Gate {
    arm64(host)?;
    own_task(host)?;
    let remedy = "boot a kernel with CONFIG_HAVE_HW_BREAKPOINT";
    require(host.pmu("breakpoint").is_some(), "the kernel has no breakpoint PMU", remedy)?;
    let is_taken =
        host.is_live && Answer::of(at_landmark(INSTRUCTION).open(Target::SELF)) == Refused(ENOSPC);
    require_free(host, is_taken, "every debug register is in use", Shared::OtherUnit)
}

/// A breakpoint counts each call of a function. Tools that give the size of a `long` as its length
/// get one instruction.
#[pmu_case(debug_registers)]
#[test_case(INSTRUCTION => 3)]
#[test_case(8 => 3)]
fn breakpoint_count(len: u64) -> Result<u64> {
    let event = at_landmark(len).open(Target::SELF)?;
    event.during(|| (0..3).for_each(|_| black_box(landmark as fn())()))?;
    Ok(event.count()?)
}

/// Unlike x86's, a watchpoint can count reads alone. There are three writes and two reads.
#[pmu_case(debug_registers)]
#[test_case(=> 2)]
fn read_watchpoint() -> Result<u64> {
    let memory = Watched::new();
    let event = watch(READ, memory.address(0), 1).open(Target::SELF)?;
    event.during(|| {
        (0..3).for_each(|_| memory.write(0));
        (0..2).for_each(|_| memory.read(0));
    })?;
    Ok(event.count()?)
}

/// A watchpoint covers exactly its own bytes, however many they are. The result has a bit for each
/// byte whose write it counts.
#[pmu_case(debug_registers)]
#[test_case(0, 1 => Hex(0b0000_0001))]
#[test_case(6, 2 => Hex(0b1100_0000))]
#[test_case(1, 3 => Hex(0b0000_1110))]
#[test_case(2, 4 => Hex(0b0011_1100))]
#[test_case(3, 5 => Hex(0b1111_1000))]
#[test_case(1, 6 => Hex(0b0111_1110))]
#[test_case(0, 7 => Hex(0b0111_1111))]
#[test_case(0, 8 => Hex(0b1111_1111))]
fn watched_bytes(offset: usize, len: u64) -> Result<Hex> {
    let memory = Watched::new();
    let event = watch(breakpoint::WRITE, memory.address(offset), len).open(Target::SELF)?;
    let mut seen = 0;
    for byte in 0..2 * DOUBLEWORD {
        event.reset(Scope::One)?;
        event.during(|| memory.write(byte))?;
        seen |= u64::from(event.count()? > 0) << byte;
    }
    Ok(Hex(seen))
}

/// A watchpoint that does not fit its doubleword is refused, and not cut short.
#[pmu_case(debug_registers)]
#[test_case(3, 6 => Refused(EINVAL).since("arm-watchpoint-truncated", Accepted))]
#[test_case(0, 9 => Refused(EINVAL))]
fn oversized_watchpoint(offset: usize, len: u64) -> Result<Answer> {
    let memory = Watched::new();
    let fitting = watch(breakpoint::WRITE, memory.address(offset), (DOUBLEWORD - offset) as u64);
    open_beside(fitting, fitting.config2(len), Target::SELF)
}

/// Not even root can have a watchpoint in the kernel follow a task.
#[pmu_case(debug_registers, root, kernel_access)]
#[test_case(=> Refused(EINVAL))]
fn kernel_watchpoint_of_task() -> Result<Answer> {
    const KERNEL_ADDRESS: u64 = 0xffff_ffff_0000_0000;
    let memory = Watched::new();
    let twin = watch(breakpoint::WRITE, memory.address(0), 8).without(USER_ONLY);
    open_beside(twin, twin.config1(KERNEL_ADDRESS), Target::SELF)
}

/// Watches one doubleword after another, until the registers have run out.
fn take_every_watchpoint(memory: &Watched) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for number in 0..=MOST_REGISTERS {
        match watch(breakpoint::WRITE, memory.address(DOUBLEWORD * (number % MOST_REGISTERS)), 8)
            .open(Target::SELF)
        {
            Ok(event) => events.push(event),
            Err(error) if error.errno == ENOSPC && !events.is_empty() => return Ok(events),
            Err(error) => return Err(error.into()),
        }
    }
    bail!("the kernel gives out more than {MOST_REGISTERS} watchpoints")
}

/// All watchpoints work at once, and each counts only its own writes.
#[pmu_case(debug_registers)]
#[test_case(=> Holds)]
fn every_watchpoint() -> Result<Holds> {
    let memory = Watched::new();
    let events = take_every_watchpoint(&memory)?;
    events.iter().try_for_each(|event| event.enable(Scope::One))?;
    for number in 0..events.len() {
        (0..=number).for_each(|_| memory.write(DOUBLEWORD * number));
    }
    let counts = events.iter().map(Event::count).collect::<Result<Vec<_>, _>>()?;
    ensure!(
        counts.iter().copied().eq(1..=events.len() as u64),
        "they counted {counts:?}, not 1, 2 and so on"
    );
    Ok(Holds)
}

/// Breakpoints have registers of their own, so one works when every watchpoint is taken.
#[pmu_case(debug_registers)]
#[test_case(=> 1)]
fn breakpoint_beside_watchpoints() -> Result<u64> {
    let memory = Watched::new();
    let _watchpoints = take_every_watchpoint(&memory)?;
    let event = at_landmark(INSTRUCTION).open(Target::SELF)?;
    event.during(black_box(landmark as fn()))?;
    Ok(event.count()?)
}

/// A watchpoint that is modified into a breakpoint gives its register back.
#[pmu_case(debug_registers)]
#[test_case(=> Accepted)]
fn watchpoint_made_breakpoint() -> Result<Answer> {
    let memory = Watched::new();
    let watchpoints = take_every_watchpoint(&memory)?;
    watchpoints[0].modify(at_landmark(INSTRUCTION))?;
    Ok(Answer::of(watchpoints[0].attr().open(Target::SELF)))
}
