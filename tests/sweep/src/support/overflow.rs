//! The kinds of overflow, and the events that have them.

use crate::support::path::keeps_pending_overflows;
use harness::prelude::*;
use host::Property;

/// What overflows, and what the kernel must do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// It writes a sample.
    Plain,
    /// The event, which leads a group, is throttled by it.
    Throttling,
    /// It is the last that `PERF_EVENT_IOC_REFRESH` allows.
    LastRefresh,
    /// It sends SIGTRAP.
    Sigtrap,
    /// The event leads a group, and its sample has the group's counts.
    Leader,
    /// The event is a member of such a group.
    Member,
    /// The event is a CPU's, and samples the chain, registers and stack of whatever task it meets.
    UserState,
    /// It is an op that IBS has tagged.
    Ibs,
    /// The event is precise, and its interrupt drains the buffer.
    Pebs,
    /// It is plain, but a precise event has records that the path may be draining.
    BesidePebs,
}

/// A counter of the instructions of both modes, which any preemption leaves on the PMU.
pub fn instructions() -> Attr {
    let host = host::current();
    // A host that lends its whole PMU to guests refuses any event that does not exclude them.
    let guest = if host.cpu.is_x86() { flag::EXCLUDE_GUEST } else { 0 };
    host.generic_event(hardware::INSTRUCTIONS).with(guest).read_format(format::TIMES)
}

/// The same for user mode, which is exactly the row's own work.
pub fn user_instructions() -> Attr {
    instructions().with(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV)
}

fn ibs_op(host: &Host) -> Option<Attr> {
    let pmu = host.pmu("ibs_op")?;
    pmu.format("cnt_ctl")?.set(pmu.event(0).read_format(format::TIMES), 1)
}

impl Overflow {
    /// The event, without its period.
    pub fn attr(self) -> Result<Attr> {
        const PLACE: u64 = sample::IP | sample::TID;
        let (host, mut plain) = (host::current(), instructions().sample(PLACE));
        if host.has(Property::QemuArmErrata) {
            // Only the cycle counter interrupts on time there, and a cycle is an instruction.
            plain = plain.config(host.generic_event(hardware::CYCLES).config);
        }
        Ok(match self {
            Self::Plain | Self::Throttling | Self::LastRefresh | Self::BesidePebs => plain,
            Self::Sigtrap => plain.with(flag::SIGTRAP | flag::REMOVE_ON_EXEC),
            Self::Leader | Self::Member => {
                plain.sample(sample::READ).read_format(format::GROUP | format::TIMES)
            }
            Self::UserState => plain
                .sample(sample::CALLCHAIN | sample::REGS_USER | sample::STACK_USER)
                .regs_user(1)
                .stack_user(64),
            Self::Ibs => ibs_op(host).context("there is no IBS")?.sample(PLACE),
            // A wake-up for each sample keeps the driver from letting records gather.
            Self::Pebs => plain.with(flag::precise_ip(2)).wakeup(1),
        })
    }

    /// How many instructions lie between two points that the hardware can tell apart.
    pub fn grain(self) -> u64 {
        if self == Self::Ibs { 16 } else { 1 }
    }

    /// Whether its event has a counter of user mode in its group.
    pub fn has_group(self) -> bool {
        matches!(self, Self::Throttling | Self::Leader | Self::Member)
    }
}

/// A trial has up to four counters at once, and no other user but the watchdog.
fn enough_counters(host: &Host) -> Gate {
    if !host.watchdog_holds_a_counter() {
        return unshared_pmu(host);
    }
    let is_roomy = largest_group(instructions(), Target::SELF).is_ok_and(|room| room > 4);
    if host.is_live && is_roomy && host.has(Property::NoOtherUser) {
        Ok(())
    } else {
        whole_pmu(host)
    }
}

/// Fails unless every counter that the watchdog leaves can be had.
pub fn ensure_free_counters() -> Result<()> {
    let watchdog = usize::from(host::current().watchdog_holds_a_counter());
    let room = largest_group(instructions(), Target::SELF)? - watchdog;
    let leader = instructions().with(flag::PINNED).open(Target::SELF)?;
    let _members =
        (1..room).map(|_| instructions().open_in(&leader)).collect::<Result<Vec<_>, _>>()?;
    ensure!(leader.try_read()?.is_some(), "not all {room} counters are free afterwards");
    Ok(())
}

/// The machine may crash, and has such overflows.
pub fn overflows(host: &Host, overflow: Overflow) -> Gate {
    disposable(host)?;
    root(host)?;
    system_wide(host)?;
    generic_event(host, hardware::INSTRUCTIONS)?;
    pmu_interrupt(host)?;
    private_counters(host)?;
    enough_counters(host)?;
    match overflow {
        Overflow::Sigtrap => {
            let dummy = Attr::software(software::DUMMY).period(1);
            feature(
                host,
                harness::fix!("sigtrap"),
                dummy.with(flag::SIGTRAP | flag::REMOVE_ON_EXEC),
            )
        }
        Overflow::UserState => keeps_pending_overflows(host),
        Overflow::Ibs => match ibs_op(host) {
            Some(attr) => feature(host, harness::fix!("ibs-per-task"), attr.period(1 << 16)),
            None => require(false, "no IBS counts ops", use_the_lab("zen4")),
        },
        Overflow::Pebs | Overflow::BesidePebs => {
            let precision = host.core_pmu()?.read("caps/max_precise").unwrap_or_default();
            let has_pebs =
                host.cpu.has_flag("pebs") && precision.parse::<u8>().is_ok_and(|it| it >= 2);
            require(has_pebs, "the processor offers no exact PEBS", use_the_lab("sapphirerapids"))
        }
        _ => Ok(()),
    }
}

/// The processor is Intel's, and its interrupts come some instructions after their overflows.
pub fn late_nmis_of_intel(host: &Host) -> Gate {
    require(
        host.cpu.vendor() == Vendor::Intel && !host.has(host::Property::NoSkid),
        "the row is for Intel's interrupts, where they skid",
        Remedy::in_the_lab(
            Lack::Other,
            "run it on Intel hardware",
            "sweep::race --machine snowridge --condition rough --slow",
        ),
    )
}
