//! The value of each field of the side-band records. A second thread acts, so that process and
//! thread differ.

use crate::support::maps::file_with;
use crate::support::rig::*;
use crate::support::time::now;
use crate::support::worker::Worker;
use harness::prelude::*;
use nix::libc::CLOCK_MONOTONIC;
use nix::sched::{CloneFlags, unshare};
use nix::sys::mman::{MapFlags, ProtFlags};
use nix::sys::prctl;
use os::process;
use ring::{Body, Record, Ring, page_size};
use std::ffi::CStr;
use std::os::unix::fs::MetadataExt;
use workload::{Mapped, Pages};

/// The records that `attr` brings while a second thread does `work`, with that thread's ids and
/// what it returns.
fn on_tracked_thread<T: Send + 'static>(
    attr: Attr,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<(Vec<Record>, ring::Ids, T)> {
    on_thread(move || {
        let event = attr.with(flag::DISABLED).open(Target::SELF)?;
        let mut ring = Ring::map(&event)?;
        let result = event.during(work)??;
        Ok((ring.drain()?, own_ids(), result))
    })
}

/// A COMM record has the thread's ids and its whole name, on either side of a word's end.
#[pmu_case(own_task)]
#[test_case(c"7 bytes" => Holds; "fills a word")]
#[test_case(c"8 bytes." => Holds; "needs a second word")]
#[test_case(c"fifteen bytes.." => Holds; "longest")]
fn comm_fields(name: &'static CStr) -> Result<Holds> {
    let (records, task, ()) =
        on_tracked_thread(tracker(flag::COMM), move || Ok(prctl::set_name(name)?))?;
    let (wanted, seen) = (Body::Comm { task, name: name.to_str()?.into() }, fields_of(records));
    ensure!(seen == [wanted.clone()], "expected {wanted:?}, but saw {seen:?}");
    Ok(Holds)
}

const MAP_EXECUTABLE: u32 = 0x1000;
const READ: ProtFlags = ProtFlags::PROT_READ;
const READ_WRITE: ProtFlags = READ.union(ProtFlags::PROT_WRITE);

/// An MMAP2 record has the thread, the offset, the protection and the flags of the call, and is
/// marked as a user's.
#[pmu_case(own_task)]
#[test_case(READ, MapFlags::MAP_PRIVATE => Holds; "private")]
#[test_case(READ_WRITE, MapFlags::MAP_SHARED => Holds; "shared and writable")]
#[test_case(ProtFlags::PROT_NONE, MapFlags::MAP_PRIVATE | MapFlags::MAP_LOCKED => Holds; "locked")]
fn mmap_fields(access: ProtFlags, map_flags: MapFlags) -> Result<Holds> {
    let file = file_with(&vec![0; 3 * page_size()])?;
    let map = move || Ok(Mapped::file(&file, 1, 2, access, map_flags)?.address());
    let (records, thread, address) =
        on_tracked_thread(tracker(flag::MMAP_DATA | flag::MMAP2), map)?;
    let record = records.last().context("no record came")?;
    let Body::Mmap { task, mapping, pgoff, flags, .. } = &record.body else {
        bail!("{record:?} is no mapping")
    };
    let (page, flags) = (page_size() as u64, flags.map(|flags| flags & !MAP_EXECUTABLE));
    let seen =
        (record.misc, *task, mapping.address, mapping.len, *pgoff, mapping.protection, flags);
    let (access, map_flags) = (Some(access.bits() as u32), Some(map_flags.bits() as u32));
    let wanted = (misc::USER | misc::MMAP_DATA, thread, address, 2 * page, page, access, map_flags);
    ensure!(seen == wanted, "expected {wanted:x?}, but saw {seen:x?}");
    Ok(Holds)
}

/// A mapping that could be made executable is not reported as `MAP_EXECUTABLE`, which nobody asked
/// for.
#[pmu_case(own_task)]
#[test_case(=> Hex(0).since("mmap-executable-flag", Hex(MAP_EXECUTABLE.into())))]
fn mmap_executable_flag() -> Result<Hex> {
    let (records, _, _) =
        on_tracked_thread(tracker(flag::MMAP_DATA | flag::MMAP2), || touch_fresh_pages(1))?;
    match fields_of(records).pop() {
        Some(Body::Mmap { flags: Some(flags), .. }) => Ok(Hex((flags & MAP_EXECUTABLE).into())),
        other => bail!("saw {other:?}"),
    }
}

/// Files that may have had the same inode are told apart by its generation, which tmpfs draws at
/// random.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn inode_generation() -> Result<Holds> {
    let map_three = || {
        let (first, second) = (file_with(b"one")?, file_with(b"another")?);
        for file in [&first, &first, &second] {
            Mapped::file(file, 0, 1, READ, MapFlags::MAP_SHARED)?;
        }
        Ok(())
    };
    let (records, _, ()) = on_tracked_thread(tracker(flag::MMAP_DATA | flag::MMAP2), map_three)?;
    let generation = |fields| match fields {
        Body::Mmap { mapping, generation, .. } if mapping.inode != Some(0) => generation,
        _ => None,
    };
    let seen: Vec<u64> = fields_of(records).into_iter().filter_map(generation).collect();
    ensure!(
        matches!(seen[..], [a, b, c] if a == b && a != c),
        "one file twice and then another gave {seen:?}"
    );
    Ok(Holds)
}

/// Memory without a file has a name of its own, and neither device nor inode.
#[pmu_case(own_task)]
#[test_case(=> "//anon")]
fn anonymous_mapping() -> Result<String> {
    let (records, _, _) =
        on_tracked_thread(
            tracker(flag::MMAP_DATA | flag::MMAP2),
            || Ok(Pages::new(1)?.address(0)),
        )?;
    match fields_of(records).pop() {
        Some(Body::Mmap { mapping, .. })
            if (mapping.device, mapping.inode) == (Some((0, 0)), Some(0)) =>
        {
            Ok(mapping.path)
        }
        other => bail!("saw {other:?}"),
    }
}

/// A program's stack and its vDSO are named as in `/proc/self/maps`.
#[pmu_case(own_task, procfs)]
#[whether("the record has the mapping's name")]
#[test_case("[stack]" => true)]
#[test_case("[vdso]" => true)]
fn special_mapping(name: &'static str) -> Result<bool> {
    let mut child = held_child(|| Err(exec_harmlessly()))?;
    let event = tracker(flag::MMAP | flag::MMAP_DATA).open(Target::task(child.pid()))?;
    let mut ring = Ring::map(&event)?;
    release(&mut child)?;
    let is_named =
        |fields: &Body| matches!(fields, Body::Mmap { mapping, .. } if mapping.path == name);
    Ok(fields_of(ring.drain()?).iter().any(is_named))
}

/// A FORK record names the new task and the thread that made it, and has the time of the event's
/// clock.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn fork_fields() -> Result<Holds> {
    let start = now(CLOCK_MONOTONIC)?;
    let (records, maker, made) =
        on_tracked_thread(tracker(flag::TASK).clock(CLOCK_MONOTONIC), || {
            on_thread(|| Ok(own_ids()))
        })?;
    ensure!(records.iter().all(|record| record.misc == 0), "a record has flags: {records:?}");
    let (times, seen) = (start..=now(CLOCK_MONOTONIC)?, fields_of(records));
    let is_right = matches!(seen[..], [Body::Fork { task, parent, time }] if task == made && parent == maker && times.contains(&time));
    ensure!(is_right, "{maker:?} made {made:?} within {times:?}, but the records are {seen:?}");
    Ok(Holds)
}

/// An EXIT record names the task and its parent process, and has the time of the event's clock.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn exit_fields() -> Result<Holds> {
    let worker = Worker::start(|_| Ok(()))?;
    let event = tracker(flag::TASK).clock(CLOCK_MONOTONIC).open(Target::task(worker.pid()))?;
    let (mut ring, child, start) = (Ring::map(&event)?, worker.pid() as u32, now(CLOCK_MONOTONIC)?);
    worker.dismiss()?;
    let (times, seen) = (start..=now(CLOCK_MONOTONIC)?, fields_of(ring.drain()?));
    let is_right = matches!(seen[..], [Body::Exit { task, parent, time }] if task == (child, child) && parent == own_ids() && times.contains(&time));
    ensure!(is_right, "{child} ended within {times:?}, but the records are {seen:?}");
    Ok(Holds)
}

/// A sample names both the process and the thread.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn sample_of_thread() -> Result<Holds> {
    let (records, thread, ()) =
        on_tracked_thread(fault_sampler().sample(sample::TID), || touch_fresh_pages(1))?;
    let seen = fields_of(records).pop();
    ensure!(
        matches!(&seen, Some(Body::Sample(sample)) if sample.task == Some(thread)),
        "{thread:?} gave {seen:?}"
    );
    Ok(Holds)
}

/// With `sample_id_all`, every kind of record ends in its time and the event's id.
#[pmu_case(own_task)]
#[test_case(flag::COMM, || rename([0]) => Holds; "comm")]
#[test_case(flag::MMAP_DATA, || touch_fresh_pages(1) => Holds; "mmap")]
#[test_case(flag::MMAP_DATA | flag::MMAP2, || touch_fresh_pages(1) => Holds; "mmap2")]
#[test_case(flag::TASK, || on_thread(|| Ok(())) => Holds; "fork")]
#[test_case(flag::CONTEXT_SWITCH, leave_the_cpu => Holds; "switch")]
fn record_time(flags: u64, action: fn() -> Result<()>) -> Result<Holds> {
    let attr = dummy()
        .with(flags | flag::SAMPLE_ID_ALL)
        .sample(sample::TIME | sample::ID)
        .clock(CLOCK_MONOTONIC);
    let event = attr.open(Target::SELF)?;
    let (mut ring, id, start) = (Ring::map(&event)?, event.id()?, now(CLOCK_MONOTONIC)?);
    event.during(action)??;
    let (times, records) = (start..=now(CLOCK_MONOTONIC)?, ring.drain()?);
    let is_right = |record: &Record| matches!(record.sample_id[..], [time, own] if times.contains(&time) && own == id);
    ensure!(
        !records.is_empty() && records.iter().all(is_right),
        "event {id} had {records:?} within {times:?}"
    );
    Ok(Holds)
}

/// The namespaces in the order of a NAMESPACES record.
const NAMESPACES: [&str; 7] = ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup"];

/// A new task's NAMESPACES record has the device and inode of each of its namespaces, as procfs
/// shows them.
#[pmu_case(own_task, root)]
#[test_case(flag::NAMESPACES => 1; "asked for")]
#[test_case(0 => 0; "not asked for")]
fn namespaces_record(flags: u64) -> Result<usize> {
    let _witness = tracker(flag::NAMESPACES).open(Target::SELF)?;
    let (records, _, made) = on_tracked_thread(tracker(flags), || on_thread(|| Ok(own_ids())))?;
    // A kind of namespace that the kernel was built without is all zero.
    let link = |name| {
        std::fs::metadata(format!("/proc/self/ns/{name}"))
            .map_or((0, 0), |file| (file.dev(), file.ino()))
    };
    let (wanted, seen) =
        (Body::Namespaces { task: made, links: NAMESPACES.map(link).into() }, fields_of(records));
    ensure!(seen.iter().all(|fields| *fields == wanted), "expected {wanted:?}, but saw {seen:?}");
    Ok(seen.len())
}

fn pid_namespaces(host: &Host) -> Gate {
    root(host)?;
    let exists = !host.is_live || host.path("proc/self/ns/pid").exists();
    require(exists, "the kernel has no pid namespaces", "build it with CONFIG_PID_NS")
}

/// Tasks are numbered as in the pid namespace of whoever opened the event, even if they live in
/// another.
#[pmu_case(own_task, pid_namespaces)]
#[test_case(=> Holds)]
fn ids_across_pid_namespaces() -> Result<Holds> {
    let _not_inherited = dummy().open(Target::SELF)?;
    let event = tracker(flag::COMM | flag::INHERIT).open(pinned_self()?)?;
    let mut ring = Ring::map(&event)?;
    unshare(CloneFlags::CLONE_NEWPID)?;
    // The first process of the namespace has no parent that it can see, so it must not wait for
    // one.
    let mut child = process::Child::fork_survivor(TIMEOUT, |_| i32::from(rename([0]).is_err()))?;
    child.finish()?;
    let wanted = Body::Comm { task: (child.pid() as u32, child.pid() as u32), name: "0".into() };
    let seen = fields_of(ring.drain()?);
    ensure!(seen.contains(&wanted), "expected {wanted:?}, but saw {seen:?}");
    Ok(Holds)
}
