//! BPF programs on events, and the records that announce them.

use crate::support::rig::*;
use crate::support::worker::Worker;
use event::bpf::{Kind, Program};
use harness::prelude::*;
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};
use os::process::{Child, Ending};
use ring::{Body, Ring};
use workload::Pages;

const GETPPID: &str = "syscalls/sys_enter_getppid";

/// A program that returns `value`. Kernels before 5.11 count it against the lock limit, even
/// root's.
fn load(kind: Kind, value: i32) -> Result<Program> {
    let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
    Program::returning(kind, value).context("loading a BPF program")
}

fn loads_programs(host: &Host) -> Gate {
    own_task(host)?;
    root(host)?;
    let loads = || {
        let child = Child::fork(TIMEOUT, |_| i32::from(load(Kind::PerfEvent, 1).is_err()));
        child.is_ok_and(|mut child| matches!(child.finish(), Ok(Ending::Exited(0))))
    };
    require(
        !host.is_live || loads(),
        "no BPF program can be loaded",
        "allow BPF, and build with CONFIG_BPF_EVENTS",
    )
}

/// A program decides whether a sample is kept, in a child too. The result is the samples of four
/// faults.
#[pmu_case(loads_programs)]
#[test_case(1, false => 4; "kept")]
#[test_case(0, false => 0; "dropped")]
#[test_case(0, true => 0; "dropped in a child")]
fn program_on_sampler(verdict: i32, in_child: bool) -> Result<usize> {
    let (_not_inherited, pages) = (dummy().open(Target::SELF)?, Pages::new(4)?);
    let event = fault_sampler().with(flag::INHERIT).open(pinned_self()?)?;
    let mut ring = Ring::map(&event)?;
    event.set_bpf(load(Kind::PerfEvent, verdict)?)?;
    let touch = |count| {
        pages.touch(0..count);
        Ok(())
    };
    event.during(|| if in_child { Worker::start(touch)?.ask(4) } else { touch(4) })??;
    ensure!(event.count()? >= 4, "the faults were not even counted");
    Ok(hits(&ring.samples()?, &pages))
}

/// On a tracepoint, a program decides whether a hit counts, and QUERY_BPF finds it. It runs for
/// every task's hits.
#[pmu_case(disposable, loads_programs, has_tracepoint(GETPPID))]
#[test_case(1 => 4; "kept")]
#[test_case(0 => 0; "dropped")]
fn program_on_tracepoint(verdict: i32) -> Result<u64> {
    let (event, program) =
        (tracepoint(GETPPID)?.open(Target::SELF)?, load(Kind::Tracepoint, verdict)?);
    event.set_bpf(&program)?;
    let (id, found) = (program.info("prog_id")?.parse::<u32>()?, event.query_bpf()?);
    ensure!(found == [id], "the program is {id}, but QUERY_BPF gives {found:?}");
    event.during(|| workload::enter_kernel(4))?;
    Ok(event.count()?)
}

/// A sampling event takes one program, of its own type.
#[pmu_case(loads_programs)]
#[test_case(&[Kind::Tracepoint] => Refused(EINVAL); "wrong type")]
#[test_case(&[Kind::PerfEvent, Kind::PerfEvent] => Refused(EEXIST); "second")]
fn program_misuse(kinds: &'static [Kind]) -> Result<Answer> {
    let (twin, event) = (fault_sampler().open(Target::SELF)?, fault_sampler().open(Target::SELF)?);
    let programs = kinds.iter().map(|kind| load(*kind, 1)).collect::<Result<Vec<_>, _>>()?;
    let proper = twin.set_bpf(load(Kind::PerfEvent, 1)?);
    Answer::beside(proper, || programs.iter().try_for_each(|program| event.set_bpf(program)))
}

/// The records of loading a program and dropping it, with its id and its tag.
fn life_of_program(flags: u64) -> Result<(Vec<Body>, u32, String)> {
    let event = tracker(flags).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    let program = load(Kind::PerfEvent, 1)?;
    let (id, tag) = (program.info("prog_id")?.parse()?, program.info("prog_tag")?);
    drop(program);
    Ok((fields_of(ring.drain()?), id, tag))
}

/// BPF_EVENT records announce a program by id and tag. The result is their types: load, then
/// unload.
#[pmu_case(loads_programs)]
#[test_case(=> vec![1, 2])]
fn bpf_records() -> Result<Vec<u16>> {
    let (records, own_id, own_tag) = life_of_program(flag::BPF_EVENT)?;
    let own_tag = u64::from_str_radix(&own_tag, 16)?.to_be_bytes();
    let kind = |fields: Body| match fields {
        Body::Bpf { kind, id, tag } if id == own_id && tag == own_tag => Ok(kind),
        other => bail!("{other:x?} is not about program {own_id}"),
    };
    records.into_iter().map(kind).collect()
}

/// An event keeps its program loaded until it is closed. The result is the records of unloading,
/// before the close and after.
#[pmu_case(loads_programs)]
#[test_case(=> (0, 1))]
fn program_held_by_event() -> Result<(usize, usize)> {
    const PROG_UNLOAD: u16 = 2;
    let (witness, event) =
        (tracker(flag::BPF_EVENT).open(Target::SELF)?, fault_sampler().open(Target::SELF)?);
    let mut ring = Ring::map(&witness)?;
    let mut unloads = || -> Result<usize> {
        let records = fields_of(ring.drain()?);
        Ok(records
            .iter()
            .filter(|fields| matches!(fields, Body::Bpf { kind: PROG_UNLOAD, .. }))
            .count())
    };
    event.set_bpf(load(Kind::PerfEvent, 1)?)?;
    let while_open = unloads()?;
    drop(event);
    Ok((while_open, unloads()?))
}

/// KSYMBOL records name a program's code by its tag. The result is their flags: registered, then
/// unregistered.
#[pmu_case(loads_programs)]
#[test_case(=> vec![0, 1])]
fn ksymbol_records() -> Result<Vec<u16>> {
    const OF_BPF: u16 = 1;
    let (records, _, tag) = life_of_program(flag::KSYMBOL)?;
    // Without a JIT there is no code, and some kernels then leave the name empty.
    let is_named = |name: &str, len| name.contains(&tag) || len == 0;
    let flags = |fields: Body| match fields {
        Body::Ksymbol { address: 1.., len, kind: OF_BPF, flags, name } if is_named(&name, len) => {
            Ok(flags)
        }
        other => bail!("{other:x?} is not about the program {tag}"),
    };
    records.into_iter().map(flags).collect()
}
