//! Draws the attrs of events.

use crate::generate::draft::Draft;
use crate::generate::theme::Feature::{self, *};
use crate::source::Source;
use steps::abi::{branch, breakpoint, flag, format, kind, sample, software};
use steps::{Attr, Pmu, Request, WORD_COUNT, word_address};
use workload::marked::MARK_REGISTER;

const USER_ONLY: u64 = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;

impl Draft<'_> {
    /// The clock, the direction and the labels of all the program's events.
    pub fn draw_common(&mut self) {
        let mut common = Attr::default();
        if self.chance(35) {
            use nix::libc::*;
            let is_all_software =
                ![Watchpoints, Tracepoints, Probes, Counters].iter().any(|it| self.has(*it));
            let any = self.one_of([CLOCK_REALTIME, CLOCK_BOOTTIME, CLOCK_TAI, CLOCK_MONOTONIC]);
            let clock = if self.chance(75) {
                CLOCK_MONOTONIC_RAW
            } else if is_all_software {
                any
            } else {
                CLOCK_MONOTONIC
            };
            common = common.clock(clock);
        }
        if self.maybe(RingModes, 30) {
            common = common.with(flag::WRITE_BACKWARD);
        }
        if self.has(SharedRings) {
            common = common.sample(sample::IDENTIFIER).with(flag::SAMPLE_ID_ALL);
        }
        self.common = common;
    }

    /// A word that no watchpoint has, if there is one.
    pub fn watch(&mut self, attr: Attr) -> Attr {
        let is_free =
            |word: &u8| self.living().all(|it| it.request.attr.config1 != word_address(*word));
        let free: Vec<u8> = (0..WORD_COUNT).filter(is_free).collect();
        let word = self.pick(&free).unwrap_or(0);
        let (access, bytes) = (
            self.one_of([breakpoint::WRITE, breakpoint::READ_WRITE]),
            self.one_of([1, 2, 4, 8, 8]),
        );
        attr.bp_type(access).config1(word_address(word)).config2(bytes)
    }

    /// What an event counts.
    pub fn draw_source(&mut self) -> Option<Request> {
        const SOURCES: [Feature; 10] = [
            Faults,
            Clocks,
            Scheduler,
            Dummies,
            Watchpoints,
            Tracepoints,
            Probes,
            Counters,
            SpecialEvents,
            Uncore,
        ];
        let mut sources: Vec<Feature> =
            SOURCES.into_iter().filter(|source| self.has(*source)).collect();
        sources.extend(self.has(Crowd).then_some([Counters; 6]).into_iter().flatten());
        let (machine, bare) = (self.machine, Attr::new(0, 0));
        let soft = |config| Some(Attr::software(config).into());
        use software::*;
        match self.pick(&sources).unwrap_or(Faults) {
            Clocks => soft(self.one_of([CPU_CLOCK, TASK_CLOCK])),
            Scheduler => {
                soft(self.one_of([CONTEXT_SWITCHES, CONTEXT_SWITCHES, MIGRATIONS, CGROUP_SWITCHES]))
            }
            Dummies => soft(self.one_of([
                DUMMY,
                DUMMY,
                DUMMY,
                BPF_OUTPUT,
                ALIGNMENT_FAULTS,
                EMULATION_FAULTS,
                MAJOR_FAULTS,
            ])),
            Watchpoints => {
                let is_free = self.living().filter(|it| it.source.is_watchpoint()).count()
                    < machine.watchpoints;
                Some(self.watch(Attr::new(kind::BREAKPOINT, 0)).into()).filter(|_| is_free)
            }
            Tracepoints => Some(Attr::new(kind::TRACEPOINT, 0).into()),
            Probes => {
                let (pmu, is_there) = self.one_of([
                    (Pmu::Kprobe, machine.has_kprobes),
                    (Pmu::Uprobe, machine.has_uprobes),
                ]);
                is_there.then(|| Request::on(pmu, bare))
            }
            Counters => Some(Attr::hardware(self.pick(&machine.generic_events)?).into()),
            SpecialEvents => self.pick(&machine.special_events),
            Uncore => self.pick(&machine.uncore_events),
            _ => soft(self.one_of([PAGE_FAULTS, MINOR_FAULTS])),
        }
    }

    pub fn draw_period(&mut self, source: Source) -> u64 {
        match source {
            Source::Clock => self.one_of([200_000, 500_000, 1_000_000]),
            source if source.is_hardware() => self.one_of([50_021, 65_536, 100_003, 400_000]),
            _ => self.one_of([1, 1, 1, 1, 2, 3, 5, 16]),
        }
    }

    fn may_sample(&self, attr: &Attr, source: Source) -> bool {
        let is_twin = |other: &Attr| {
            (other.kind, other.config) == (kind::SOFTWARE, attr.config) && other.period != 0
        };
        match source {
            // Some kernels hang when they throttle a clock.
            Source::Clock => self.machine.sample_rate >= 25_000 && self.machine.keeps_sample_rate,
            Source::Other => false,
            source if source.is_counter() => self.machine.may_interrupt,
            _ => {
                self.has(Twins)
                    || attr.kind != kind::SOFTWARE
                    || !self.living().any(|it| is_twin(&it.request.attr))
            }
        }
    }

    fn draw_sample_fields(&mut self, mut attr: Attr) -> Attr {
        use sample::*;
        let (machine, density) = (self.machine, self.one_of([15, 40, 70]));
        attr.sample_type |=
            self.some_bits(&[IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, IDENTIFIER], density.max(40));
        attr.sample_type |= self
            .some_bits(&[PERIOD, READ, CALLCHAIN, RAW, REGS_USER, STACK_USER, CGROUP], density / 2);
        let weight = self.one_of([WEIGHT, WEIGHT_STRUCT]);
        attr.sample_type |= self.some_bits(
            &[weight, DATA_SRC, TRANSACTION, DATA_PAGE_SIZE, CODE_PAGE_SIZE],
            density / 3,
        );
        if machine.has_kernel_access && !machine.is_locked_down {
            attr.sample_type |= self.some_bits(&[REGS_INTR, PHYS_ADDR], density / 3);
        }
        let mut registers = |field| {
            let mask = 1 << MARK_REGISTER.unwrap_or(0) | u64::from(self.rng.u8(..));
            if attr.samples(field) { mask } else { 0 }
        };
        (attr.regs_user, attr.regs_intr) = (registers(REGS_USER), registers(REGS_INTR));
        if attr.samples(STACK_USER) {
            attr.stack_user = self.one_of([8, 64, 256]);
        }
        if attr.samples(CALLCHAIN) {
            attr.flags |=
                self.some_bits(&[flag::EXCLUDE_CALLCHAIN_KERNEL, flag::EXCLUDE_CALLCHAIN_USER], 25);
            attr.flags |= self.some_bits(&[flag::DEFER_CALLCHAIN | flag::DEFER_OUTPUT], 30);
            attr.flags |=
                if machine.has_kernel_access { 0 } else { flag::EXCLUDE_CALLCHAIN_KERNEL };
            attr.max_stack = self.one_of([0, 0, 1, 2, 3, 16]).min(machine.max_stack);
        }
        attr
    }

    fn draw_side_band(&mut self, attr: Attr) -> Attr {
        use flag::*;
        let mut flags =
            self.some_bits(&[COMM, COMM_EXEC, TASK, MMAP, MMAP | MMAP2, SAMPLE_ID_ALL], 50);
        flags |= self.some_bits(&[MMAP_DATA, MMAP | MMAP2 | BUILD_ID, CONTEXT_SWITCH], 20);
        if self.machine.is_root && self.machine.has_kernel_access {
            flags |= self.some_bits(&[NAMESPACES, KSYMBOL, BPF_EVENT, CGROUP, TEXT_POKE], 12);
        }
        let fields = [
            sample::TID,
            sample::TIME,
            sample::ID,
            sample::STREAM_ID,
            sample::CPU,
            sample::IDENTIFIER,
        ];
        attr.with(flags).sample(self.some_bits(&fields, 40))
    }

    fn draw_branch_filter(&mut self) -> u64 {
        use branch::*;
        let kinds =
            [ANY, ANY, ANY, ANY_CALL, ANY_RETURN, IND_CALL, COND, IND_JUMP, CALL, CALL_STACK];
        USER | self.one_of(kinds)
            | self.some_bits(&[TYPE_SAVE, NO_FLAGS, NO_CYCLES, HW_INDEX, PRIV_SAVE], 15)
    }

    /// Everything of an attr that does not depend on its group or its target.
    pub fn draw_attr(&mut self, request: Request) -> Attr {
        let (source, machine) = (Source::of(&request), self.machine);
        let mut attr = request.attr.with(self.common.flags).sample(self.common.sample_type);
        attr.clockid = self.common.clockid;
        attr.read_format = self.some_bits(&[format::ID, format::LOST], 40)
            | self.some_bits(&[format::GROUP], if self.has(Groups) { 55 } else { 10 })
            | self.one_of([
                0,
                format::ENABLED,
                format::RUNNING,
                format::TIMES,
                format::TIMES,
                format::TIMES,
            ]);
        let is_in_the_kernel =
            matches!(source, Source::Switches | Source::CgroupSwitches | Source::Migrations)
                || source.is_tracing();
        if source != Source::Other {
            let modes = self.one_of([
                USER_ONLY,
                USER_ONLY,
                USER_ONLY,
                USER_ONLY,
                USER_ONLY,
                USER_ONLY,
                0,
                0,
                flag::EXCLUDE_USER,
            ]);
            attr.flags |= if !machine.has_kernel_access || source.is_watchpoint() {
                USER_ONLY
            } else if is_in_the_kernel {
                0
            } else {
                modes
            };
            attr.flags |= self.some_bits(&[flag::EXCLUDE_IDLE, flag::EXCLUDE_GUEST], 4);
        }
        if self.maybe(Sampling, 75) && self.may_sample(&attr, source) {
            attr.period = self.draw_period(source);
        }
        if attr.period != 0 {
            attr = self.draw_sample_fields(attr);
        }
        if attr.samples(sample::BRANCH_STACK) {
            attr.branch_sample_type = self.draw_branch_filter();
        }
        if source == Source::Other {
            // With some capabilities of IBS, a raw sample crashes the kernel.
            attr.sample_type &= !sample::RAW;
        }
        if self.maybe(SideBand, 70) && source != Source::Other {
            attr = self.draw_side_band(attr);
        }
        // A user without privilege asks for one thing too many.
        if self.dropped.contains(&self.process()) && attr.has(flag::EXCLUDE_KERNEL) {
            attr = match self.rng.u32(..8) {
                0 => attr.sample(sample::CALLCHAIN),
                1 => attr.sample(sample::PHYS_ADDR),
                2 => attr.with(flag::TEXT_POKE),
                3 => attr.with(flag::NAMESPACES),
                _ => attr,
            };
        }
        if self.has(Polling) || self.has(Signals) {
            attr = match self.rng.u32(..5) {
                0 | 1 => attr.wakeup(self.one_of([1, 1, 2, 3, 10])),
                2 | 3 => attr.wakeup(self.one_of([1, 64, 200, 1000])).with(flag::WATERMARK),
                _ => attr,
            };
        }
        attr
    }

    /// The attr without what this kernel does not know.
    pub fn as_known(&self, mut attr: Attr) -> Attr {
        let unknown = &self.machine.unknown;
        attr.flags &= !unknown.flags;
        attr.sample_type &= !unknown.sample_type;
        attr.read_format &= !unknown.read_format;
        if attr.has(flag::INHERIT) && attr.samples(sample::READ) {
            attr.sample_type |= sample::TID;
            attr.sample_type &= if self.machine.inherits_sample_read { !0 } else { !sample::READ };
        }
        if (attr.kind, attr.config) == (kind::SOFTWARE, software::CGROUP_SWITCHES)
            && !self.machine.has_cgroup_switches
        {
            attr.config = software::MIGRATIONS;
        }
        attr
    }
}
