use super::*;
use crate::core::Core;
use crate::decode::{BranchKind, Transfer};
use crate::unit::{
    Branch, ByMode, Cpu, DataAccess, Gp, Instruction, Interrupt, Leaf, Registers, Work, World,
};
use lab_link::AmdGeneration::{Legacy, PerfmonV2};
use lab_link::Unit::{AmdCounters, AmdUncore, Ibs, IntelCounters, UncoreMsrs};
use lab_link::{Counted, IntelCore, Lbr};
use std::collections::BTreeMap;
use test_case::test_case;

fn amd(generation: lab_link::AmdGeneration) -> Description {
    AmdCounters {
        generation,
        memory_events: true,
        branches: (generation == PerfmonV2).then_some(lab_link::AmdBranches::Lbr),
        stray_status: 0,
        slots: 6,
    }
}

fn iio() -> Description {
    UncoreMsrs(lab_link::Boxes {
        at: vec![0x1e00, 0x1e10, 0x1e20],
        box_control: Some(0),
        controls: [8, 1],
        counters: [1, 1],
        size: 4,
        clock_event: Some(1),
        free_running_clock: None,
        plain_registers: vec![],
        discovery_type: None,
    })
}

fn plain() -> IntelCore {
    let events =
        [(Counted::Cycles, 0x3c), (Counted::Instructions, 0xc0), (Counted::Branches, 0xc4)];
    IntelCore {
        version: 5,
        general_counters: 0xf,
        fixed_counters: 0x7,
        width: 48,
        common_counters: None,
        extended_features: None,
        native_model: None,
        capabilities: 0x2000,
        splits_latency: false,
        memory_source: 0xa,
        lbr: None,
        withholds_lbr: false,
        plain_registers: vec![],
        events: events.map(|(counted, code)| (counted, vec![code])).into(),
    }
}

fn haswell() -> IntelCore {
    let lbr = Some(Lbr::ModelSpecific { depth: 16, has_info: false });
    IntelCore { version: 3, capabilities: 0x22c4, lbr, ..plain() }
}

fn golden_cove() -> IntelCore {
    let lbr = Some(Lbr::Architectural { has_types: true, logged_counters: 0xf });
    IntelCore { general_counters: 0xff, fixed_counters: 0xf, capabilities: 0xe4ff, lbr, ..plain() }
}

fn intel(core: IntelCore) -> Description {
    IntelCounters { cores: vec![core] }
}

fn machine(units: &[Description]) -> Wiring {
    let mut settings = PluginSettings::default();
    (settings.units, settings.cpus_per_package) = (units.into(), 2);
    Wiring::new(settings)
}

fn bus(units: &[Description], writes: &[(u32, u64)]) -> Bus {
    let bus = machine(units).bus_for(0).unwrap();
    writes.iter().for_each(|(msr, value)| bus.write_msr(*msr, *value).unwrap().unwrap());
    bus
}

#[derive(Default)]
struct StandIn {
    instruction: Instruction,
    memory: BTreeMap<u64, u64>,
    is_interrupted: bool,
}

impl Cpu for StandIn {
    fn instruction(&mut self) -> Instruction {
        self.instruction
    }

    /// Each of its instructions has one byte.
    fn instruction_before(&mut self, later: u64) -> Instruction {
        Instruction { rip: self.instruction.rip - later, ..self.instruction }
    }

    fn last_branch(&mut self) -> Instruction {
        self.instruction
    }

    fn moves(&mut self) -> Vec<Instruction> {
        vec![self.instruction]
    }

    fn registers(&mut self) -> Registers {
        Registers::default()
    }

    fn load(&mut self, address: u64) -> Option<u64> {
        self.memory.get(&address).copied()
    }

    fn store(&mut self, address: u64, words: &[u64]) {
        self.memory.extend((address..).step_by(8).zip(words.iter().copied()));
    }

    fn raise(&mut self, _: Interrupt) {
        self.is_interrupted = true;
    }
}

fn user_work(user: u64) -> Work {
    Core::default().execute(ByMode { kernel: 0, user }, Default::default())
}

/// Whether these instructions, of which `last` is the last, cause an interrupt.
fn run(bus: &Bus, kernel: u64, user: u64, last: Instruction) -> bool {
    let mut cpu = StandIn { instruction: last, ..StandIn::default() };
    bus.advance(&Core::default().execute(ByMode { kernel, user }, Default::default()), &mut cpu);
    cpu.is_interrupted
}

fn read(bus: &Bus, msr: u32) -> u64 {
    bus.read_msr(msr).unwrap().unwrap()
}

#[test]
fn two_units_cannot_claim_one_msr_but_can_share_a_cpuid_leaf() {
    let twice = machine(&[amd(Legacy), amd(PerfmonV2)]).bus_for(0);
    assert_eq!(twice.err().unwrap(), "two units claim MSR 0xc0010000");
    let mut answer = Leaf { ecx: 1, ..Leaf::default() };
    bus(&[amd(PerfmonV2), Ibs { capabilities: 1 }], &[]).cpuid(0x8000_0001, 0, &mut answer);
    assert_eq!(answer.ecx, 1 << 23 | 1 << 10 | 1);
}

#[test]
fn a_counter_belongs_to_its_cpu_and_a_box_to_its_package() {
    let mut machine = machine(&[intel(plain()), iio()]);
    let buses = [0, 1, 2].map(|cpu| machine.bus_for(cpu).unwrap());
    let sees_write = |msr| {
        buses[0].write_msr(msr, 7).unwrap().unwrap();
        buses.each_ref().map(|bus| read(bus, msr) == 7)
    };
    assert_eq!(
        (sees_write(0x4c1), sees_write(0x1e01)),
        ([true, false, false], [true, true, false])
    );
}

#[test]
fn an_amd_counter_filters_wraps_and_interrupts_through_either_alias() {
    let pmu = bus(&[amd(PerfmonV2)], &[(0xc001_0005, -100i64 as u64), (0xc001_0202, 0x51_00c0)]);
    assert_eq!(pmu.quiet_for(), Some(100));
    assert!(!run(&pmu, 500, 99, Instruction::default()));
    assert!(run(&pmu, 0, 8, Instruction::default()));
    assert_eq!((read(&pmu, 0xc001_0203), pmu.rdpmc(1), read(&pmu, 0xc000_0300)), (7, Ok(7), 0b10));
}

#[test]
fn registers_that_a_generation_lacks_fault() {
    let k10 = bus(&[amd(Legacy), Ibs { capabilities: 0x1f }], &[]);
    assert_eq!(
        [0xc001_0200, 0xc000_0301, 0xc001_103e].map(|msr| k10.read_msr(msr)),
        [Some(Err(Gp)); 3]
    );
    assert_eq!((k10.rdpmc(4), k10.read_msr(0x10)), (Err(Gp), None));
}

#[test]
fn intel_writes_extend_or_fault() {
    let pmu = bus(&[intel(plain())], &[(0xc1, 0x1_8000_0000)]);
    assert_eq!(
        (read(&pmu, 0x4c1), pmu.write_msr(0x4c1, 1 << 48)),
        (0xffff_8000_0000, Some(Err(Gp)))
    );
}

#[test]
fn a_fixed_counter_needs_its_global_enable() {
    let pmu = bus(&[intel(plain())], &[(0x38d, 0x20)]);
    run(&pmu, 5, 10, Instruction::default());
    pmu.write_msr(0x38f, 1 << 33);
    run(&pmu, 5, 10, Instruction::default());
    assert_eq!(pmu.rdpmc(1 << 30 | 1), Ok(10));
}

#[test]
fn ibs_op_counts_to_its_extended_maximum_and_then_holds_the_sample() {
    let pmu = bus(&[Ibs { capabilities: 0xbff }], &[(0xc001_1033, 1 << 20 | 1 << 17 | 1)]);
    assert_eq!(pmu.quiet_for(), Some(0x10_0010));
    assert!(run(&pmu, 0x10, 0x10_0000, Instruction { rip: 0x1234, ..Instruction::default() }));
    assert!(!run(&pmu, 0, 1 << 30, Instruction::default()));
    assert_eq!(read(&pmu, 0xc001_1034), 0x1234);
}

#[test]
fn ibs_filters_discard_tags() {
    let store = |transfer, rip| Instruction {
        rip,
        data: Some(DataAccess { transfer, linear: None, physical: None }),
        ..Instruction::default()
    };
    let streaming_in_user_mode = [(0xc001_1033, 1 << 17 | 0x10), (0xc001_103e, 0b1100)];
    let pmu = bus(&[Ibs { capabilities: 0x9ffff }], &streaming_in_user_mode);
    let tags = [
        store(Transfer::Store, 1),
        store(Transfer::StreamingStore, u64::MAX),
        store(Transfer::StreamingStore, 1),
    ];
    assert_eq!(tags.map(|tagged| run(&pmu, 0, 0x100, tagged)), [false, false, true]);
}

#[test]
fn only_a_flushed_line_misses() {
    let pmu = bus(&[Ibs { capabilities: 0xbff }], &[(0xc001_1030, 1 << 59 | 1 << 48 | 1)]);
    pmu.flush_line(0x1000);
    assert_eq!(
        [0x1040, 0x103f].map(|rip| run(
            &pmu,
            0,
            0x10,
            Instruction { rip, ..Instruction::default() }
        )),
        [false, true]
    );
}

#[test]
fn only_the_programmed_uncore_box_counts_its_clock() {
    let pmu = bus(&[iio()], &[(0x1e10, 3), (0x1e20, 3), (0x1e19, 1 << 22 | 1)]);
    run(&pmu, 30, 12, Instruction::default());
    assert_eq!([0x1e12, 0x1e22].map(|msr| read(&pmu, msr)), [42, 0]);
}

#[test]
fn a_counter_mask_and_its_inverse_share_out_the_cycles() {
    const USER_INSTRUCTIONS: u64 = 0x41_00c0;
    let selects = [
        USER_INSTRUCTIONS | 1 << 24,
        USER_INSTRUCTIONS | 1 << 24 | 1 << 23,
        USER_INSTRUCTIONS | 3 << 24,
    ];
    let pmu =
        bus(&[intel(plain())], &[(0x186, selects[0]), (0x187, selects[1]), (0x188, selects[2])]);
    let (instructions, cycles) = (ByMode { kernel: 0, user: 40 }, ByMode { kernel: 0, user: 100 });
    pmu.advance(
        &crate::unit::Work { instructions, cycles, ..Default::default() },
        &mut StandIn::default(),
    );
    assert_eq!([0, 1, 2].map(|number| pmu.rdpmc(number).unwrap()), [40, 60, 0]);
}

#[test]
fn only_a_rough_model_faults_on_reserved_bits() {
    let faults = |unit: Description, rough, msr| {
        let mut settings = PluginSettings::default();
        (settings.units, settings.rough) = (vec![unit], rough);
        Wiring::new(settings).bus_for(0).unwrap().write_msr(msr, 1 << 50) == Some(Err(Gp))
    };
    for (unit, msr) in
        [(intel(plain()), 0x186), (intel(plain()), 0x38f), (amd(PerfmonV2), 0xc001_0200)]
    {
        assert_eq!(
            [None, Some(1)].map(|rough| faults(unit.clone(), rough, msr)),
            [false, true],
            "{msr:#x}"
        );
    }
}

/// The instructions counted with SVM off, in the host and in a guest.
#[test_case(0b00 => [10, 10, 10]; "neither")]
#[test_case(0b01 => [0, 0, 10]; "guest only")]
#[test_case(0b10 => [0, 10, 0]; "host only")]
#[test_case(0b11 => [0, 10, 10]; "both")]
fn host_only_and_guest_only_need_svm(bits: u64) -> [u64; 3] {
    [World::WithoutSvm, World::Host, World::Guest].map(|world| {
        let pmu = bus(&[amd(PerfmonV2)], &[(0xc001_0200, bits << 40 | 0x43_00c0)]);
        pmu.enter(world);
        run(&pmu, 4, 6, Instruction::default());
        read(&pmu, 0xc001_0201)
    })
}

#[test_case(0b001 => 1; "loads")]
#[test_case(0b010 => 20; "stores")]
#[test_case(0b101 => 301; "loads, and loads that store too")]
fn the_unit_mask_of_ls_dispatch_chooses_accesses(unit_mask: u64) -> u64 {
    let pmu = bus(&[amd(PerfmonV2)], &[(0xc001_0200, unit_mask << 8 | 0x41_0029)]);
    let accesses = [1, 20, 300].map(|user| ByMode { kernel: 5000, user });
    pmu.advance(&Work { accesses, ..Work::default() }, &mut StandIn::default());
    read(&pmu, 0xc001_0201)
}

const KERNEL_CODE: u64 = 0xffff_ffff_8100_0000;

fn take(bus: &Bus, cpu: &mut StandIn, branches: &[(u64, u64, BranchKind)]) {
    branches.iter().for_each(|&(from, to, kind)| bus.branch(Branch { from, to, kind }, cpu));
}

#[test]
fn amds_lbr_costs_nothing_while_it_is_off_or_frozen() {
    let pmu = bus(
        &[amd(PerfmonV2)],
        &[(0xc001_0201, -10i64 as u64), (0xc001_0200, 0x51_00c0), (0x1d9, 1 << 11)],
    );
    assert_eq!(pmu.quiet_for(), Some(10));
    pmu.write_msr(0xc000_010f, 1 << 6);
    assert_eq!(pmu.quiet_for(), Some(0));
    take(&pmu, &mut StandIn::default(), &[(1, 2, BranchKind::Jump), (3, 4, BranchKind::Jump)]);
    assert!(run(&pmu, 0, 10, Instruction::default()) && pmu.quiet_for() > Some(0));
    take(&pmu, &mut StandIn::default(), &[(5, 6, BranchKind::Jump)]);
    assert_eq!([0xc001_0300, 0xc001_0302].map(|msr| read(&pmu, msr)), [3, 1]);
}

/// The source in the newest record, when only user mode is recorded.
#[test_case(haswell(), &[(0x1c8, 1), (0x1d9, 1)], 0x681 => KERNEL_CODE & !(1 << 63))]
#[test_case(golden_cove(), &[(0x14ce, 0x7f_0005)], 0x1500 => u64::MAX)]
fn only_the_architectural_lbr_hides_where_a_system_call_returns_from(
    core: IntelCore,
    writes: &[(u32, u64)],
    newest_source: u32,
) -> u64 {
    let pmu = bus(&[intel(core)], writes);
    take(
        &pmu,
        &mut StandIn::default(),
        &[(1, KERNEL_CODE, BranchKind::Far), (KERNEL_CODE, 3, BranchKind::Far)],
    );
    read(&pmu, newest_source)
}

#[test]
fn a_return_pops_the_call_stack() {
    let pmu = bus(&[intel(golden_cove())], &[(0x14ce, 0x38_000d)]);
    let branches =
        [(1, 10, BranchKind::Call), (11, 20, BranchKind::Call), (21, 12, BranchKind::Return)];
    take(&pmu, &mut StandIn::default(), &branches);
    assert_eq!([0x1500, 0x1501].map(|msr| read(&pmu, msr)), [1, 0]);
}

#[test]
fn pebs_names_each_instruction_that_ends_a_period_and_reloads_its_counter() {
    let minus_ten = (1 << 48) - 10;
    let pmu = bus(
        &[intel(golden_cove())],
        &[(0x600, 0x100), (0x4c1, minus_ten), (0x186, 0x41_00c0), (0x3f1, 1)],
    );
    let mut cpu = StandIn {
        instruction: Instruction { rip: 25, ..Instruction::default() },
        ..StandIn::default()
    };
    cpu.store(0x100 + 32, &[0x1000, 0x1000, 0x2000, 0x1060, minus_ten]);
    pmu.advance(&user_work(25), &mut cpu);
    assert_eq!((cpu.memory[&0x1008], cpu.memory[&0x1028], cpu.is_interrupted), (10, 20, false));
    pmu.advance(&user_work(5), &mut cpu);
    assert_eq!(
        (read(&pmu, 0x4c1), read(&pmu, 0x38e), cpu.is_interrupted),
        (minus_ten, 1 << 62, true)
    );
}

/// The sources in a buffer with room for two records, after three branches.
#[test_case(0x0c0 => [3, 2]; "a circular one wraps")]
#[test_case(0x1c0 => [1, 2]; "one that interrupts stops")]
fn a_full_bts_buffer(debugctl: u64) -> [u64; 2] {
    let (pmu, mut cpu) =
        (bus(&[intel(haswell())], &[(0x600, 0x100), (0x1d9, debugctl)]), StandIn::default());
    cpu.store(0x100, &[0x1000, 0x1000, 0x1030, 0x2000]);
    take(&pmu, &mut cpu, &[1, 2, 3].map(|from| (from, 9, BranchKind::Jump)));
    [cpu.memory[&0x1000], cpu.memory[&0x1018]]
}

#[test_case(intel(plain()), 0x18a; "a fifth select")]
#[test_case(intel(haswell()), 0x690; "a seventeenth branch record")]
#[test_case(intel(haswell()), 0x40; "a branch's source on Core 2")]
#[test_case(intel(golden_cove()), 0x60; "a branch's target on Core 2")]
#[test_case(intel(golden_cove()), 0x14c1; "a reload value for PEBS through Processor Trace")]
#[test_case(intel(haswell()), 0x14ce; "the architectural LBR of a later core")]
#[test_case(intel(golden_cove()), 0x1c9; "the top of an earlier core's stack")]
#[test_case(intel(golden_cove()), 0x1900; "an alias of version 6")]
#[test_case(intel(golden_cove()), 0xc001_0000; "AMD's counters")]
#[test_case(amd(PerfmonV2), 0x38f; "Intel's global control")]
#[test_case(amd(PerfmonV2), 0xc001_1033; "IBS")]
fn an_absent_register_faults(unit: Description, msr: u32) {
    let pmu = bus(&[unit], &[]);
    assert_eq!((pmu.read_msr(msr), pmu.write_msr(msr, 0)), (Some(Err(Gp)), Some(Err(Gp))));
}

#[test]
fn counters_may_have_gaps_and_from_version_6_a_second_address() {
    let core = IntelCore { version: 6, fixed_counters: 0x77, ..plain() };
    let pmu = bus(&[intel(core)], &[(0x1904, 5), (0x1990, 9)]);
    assert_eq!([0xc2, 0x30d].map(|msr| read(&pmu, msr)), [5, 9]);
    assert_eq!((pmu.read_msr(0x30c), pmu.rdpmc(1 << 30 | 3)), (Some(Err(Gp)), Err(Gp)));
}

#[test]
fn a_branch_record_logs_up_to_three_events_of_a_counter() {
    let pmu = bus(&[intel(golden_cove())], &[(0x14ce, 0x7f_0007), (0x187, 1 << 35 | 0x41_00c0)]);
    let logged = [2, 9].map(|instructions| {
        run(&pmu, 0, instructions, Instruction::default());
        take(&pmu, &mut StandIn::default(), &[(1, 9, BranchKind::Jump)]);
        read(&pmu, 0x1200) >> 32 & 0xff
    });
    assert_eq!(logged, [2 << 2, 3 << 2]);
}

#[test]
fn amds_slots_are_all_accounted_for() {
    let selects = [0x1_0041_01a0, 0x1_0041_1ea0, 0x1_0041_60a0, 0x41_07aa];
    let writes = Vec::from_iter((0xc001_0200..).step_by(2).zip(selects));
    let pmu = bus(&[amd(PerfmonV2)], &writes);
    run(&pmu, 0, 100, Instruction::default());
    assert_eq!([0, 1, 2, 3].map(|index| pmu.rdpmc(index).unwrap()), [100, 400, 0, 100]);
}

#[test]
fn the_metrics_share_out_every_slot() {
    let pmu = bus(&[intel(golden_cove())], &[(0x38d, 0x2000), (0x38f, 1 << 35 | 1 << 48)]);
    run(&pmu, 7, 1000, Instruction::default());
    let shares = read(&pmu, 0x329).to_le_bytes().map(u64::from);
    assert_eq!((read(&pmu, 0x30c), shares[0], shares[..4].iter().sum()), (6000, 43, 255));
}

#[test]
fn hybrid_cores_describe_the_same_counters_but_have_their_own() {
    let of_a_hybrid = |core, eax| IntelCore {
        common_counters: Some([0xf, 0x7]),
        native_model: Some(eax),
        ..core
    };
    let cores = vec![of_a_hybrid(golden_cove(), 0x4000_0001), of_a_hybrid(plain(), 0x2000_0001)];
    let mut machine = machine(&[IntelCounters { cores }]);
    let [big, small] = [0, 1].map(|cpu| machine.bus_for(cpu).unwrap());
    let eax = |bus: &Bus, leaf| {
        let mut answer = Leaf::default();
        bus.cpuid(leaf, 0, &mut answer);
        answer.eax
    };
    assert_eq!(
        (eax(&big, 0xa), eax(&big, 0x1a) >> 24, eax(&small, 0x1a) >> 24),
        (eax(&small, 0xa), 0x40, 0x20)
    );
    assert_eq!((big.rdpmc(7), small.rdpmc(7)), (Ok(0), Err(Gp)));
}

#[test]
fn a_memory_controllers_counter_saturates_where_that_of_the_l3_wraps() {
    let maximum = (1 << 48) - 1;
    let writes = [
        (0xc001_0230, 3 << 56 | 0x40_0104),
        (0xc001_0231, maximum),
        (0xc001_0800, 1 << 31),
        (0xc001_0801, maximum),
    ];
    let pmu = bus(&[AmdUncore {}], &writes);
    pmu.flush_line(0);
    run(&pmu, 0, 5, Instruction::default());
    assert_eq!((pmu.rdpmc(10), read(&pmu, 0xc001_0801)), (Ok(0), 1 << 48 | maximum));
}
