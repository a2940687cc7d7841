//! The records that describe tasks and their memory.

use crate::support::extensions::mmap_build_id;
use crate::support::maps::file_with;
use crate::support::rig::*;
use harness::prelude::*;
use nix::libc::{PROT_EXEC, PROT_READ, major, minor};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use os::memory::{Region, region};
use ring::{Body, Mapping, Record, Ring, page_size};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use workload::{Code, Pages};

#[derive(Clone, Copy)]
enum Action {
    Rename,
    MapCode,
    MapData,
    Fork,
}
use Action::*;

type Recogniser = Box<dyn Fn(&Record) -> bool>;

impl Action {
    /// Does it, and gives the test for a record that describes it truly.
    fn perform(self) -> Result<Recogniser> {
        let pid = std::process::id();
        let mapping = |address: u64, data_bit: u16| -> Recogniser {
            Box::new(move |record| {
                let covers =
                    |map: &Mapping| (map.address..map.address + map.len).contains(&address);
                matches!(&record.body, Body::Mmap { mapping: map, .. } if covers(map))
                    && record.misc & misc::MMAP_DATA == data_bit
            })
        };
        Ok(match self {
            Rename => {
                rename([7])?;
                let body = Body::Comm { task: (pid, pid), name: "7".into() };
                Box::new(move |record| record.body == body && record.misc & misc::COMM_EXEC == 0)
            }
            MapCode => mapping(Code::map(&file_with(b"code")?)?.address(), 0),
            MapData => mapping(Pages::new(1)?.address(0), misc::MMAP_DATA),
            Fork => {
                let child = held_child(|| Ok(()))?.pid() as u32;
                Box::new(
                    move |record| matches!(record.body, Body::Fork { task, parent, .. } if (task.0, parent.0) == (child, pid)),
                )
            }
        })
    }
}

/// Each flag brings one record of each action of its kind. Forks are also told to whoever tracks
/// names or mappings.
#[pmu_case(own_task)]
#[test_case(flag::COMM, Rename => 1)]
#[test_case(flag::TASK, Rename => 0)]
#[test_case(flag::COMM | flag::DISABLED, Rename => 0)]
#[test_case(flag::MMAP, MapCode => 1)]
#[test_case(flag::MMAP | flag::MMAP2, MapCode => 1)]
#[test_case(flag::MMAP, MapData => 0)]
#[test_case(flag::MMAP_DATA, MapData => 1)]
#[test_case(flag::MMAP_DATA, MapCode => 0)]
#[test_case(flag::TASK, Fork => 1)]
#[test_case(flag::COMM, Fork => 1)]
#[test_case(flag::MMAP, Fork => 1)]
#[test_case(flag::MMAP2, Fork => 1)]
#[test_case(flag::MMAP_DATA, Fork => 1)]
#[test_case(0, Fork => 0; "nothing fork")]
fn side_band(flags: u64, action: Action) -> Result<usize> {
    let witness =
        tracker(flag::COMM | flag::MMAP | flag::MMAP_DATA | flag::TASK).open(Target::SELF)?;
    let event = tracker(flags).open(Target::SELF)?;
    let (mut everything, mut ring) = (Ring::map(&witness)?, Ring::map(&event)?);
    let describes = action.perform()?;
    let (all, records) = (everything.drain()?, ring.drain()?);
    ensure!(all.iter().any(&describes), "even an event that tracks everything saw only {all:?}");
    Ok(records.iter().filter(|record| describes(record)).count())
}

/// A task's last record is its EXIT, which names it and its parent.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn exit_record() -> Result<Holds> {
    let mut child = held_child(|| Ok(()))?;
    let event = tracker(flag::TASK).open(Target::task(child.pid()))?;
    let mut ring = Ring::map(&event)?;
    release(&mut child)?;
    let (pids, seen) = ((child.pid() as u32, std::process::id()), ring.drain()?);
    let is_its_exit =
        |body: &Body| matches!(body, Body::Exit { task, parent, .. } if (task.0, parent.0) == pids);
    ensure!(
        seen.len() == 1 && is_its_exit(&seen[0].body),
        "expected the EXIT of {pids:?}, but saw {seen:?}"
    );
    Ok(Holds)
}

/// A task that sleeps is switched out and in again, in strict turns.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn switch_records() -> Result<Holds> {
    let event = dummy().with(flag::CONTEXT_SWITCH).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.during(leave_the_cpu)??;
    let records = ring.drain()?;
    let is_switch =
        |record: &Record, out| record.body == Body::Switch && record.misc & misc::SWITCH_OUT == out;
    let in_turn = |pair: &[Record]| matches!(pair, [out, back] if is_switch(out, misc::SWITCH_OUT) && is_switch(back, 0));
    ensure!(!records.is_empty() && records.chunks(2).all(in_turn), "saw {records:?}");
    Ok(Holds)
}

/// With `sample_id_all`, a side-band record ends in the identifying fields of a sample, the
/// identifier last.
#[pmu_case(own_task)]
#[test_case(sample::TID | sample::ID | sample::STREAM_ID | sample::CPU => Holds; "task ids and cpu")]
#[test_case(sample::IDENTIFIER | sample::TID => Holds; "identifier last")]
#[test_case(sample::IP | sample::ADDR | sample::ID => Holds; "other fields left out")]
fn sample_id_all(fields: u64) -> Result<Holds> {
    let (cpu, pid) = (pin()? as u64, u64::from(std::process::id()));
    let event = tracker(flag::COMM | flag::SAMPLE_ID_ALL).sample(fields).open(Target::SELF)?;
    let (mut ring, id) = (Ring::map(&event)?, event.id()?);
    rename([0])?;
    let cpu_word = if cfg!(target_endian = "big") { cpu << 32 } else { cpu };
    let order = [sample::TID, sample::ID, sample::STREAM_ID, sample::CPU, sample::IDENTIFIER];
    let words = order.into_iter().zip([pid << 32 | pid, id, id, cpu_word, id]);
    let wanted: Vec<u64> =
        words.filter(|(field, _)| fields & field != 0).map(|(_, word)| word).collect();
    let (size, seen) =
        (ring.head() as usize, ring.drain()?.pop().context("no record came")?.sample_id);
    ensure!(size == RENAME_BYTES + size_of_val(&wanted[..]), "the record has {size} bytes");
    ensure!(seen == wanted, "expected {wanted:x?}, but saw {seen:x?}");
    Ok(Holds)
}

/// Maps `file`, and gives the MMAP2 record and the process's own view.
fn mapped(file: &File, flags: u64) -> Result<(Mapping, Region)> {
    let event = tracker(flag::MMAP | flag::MMAP2 | flags).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    let code = Code::map(file)?;
    match ring.drain()?.pop().map(|record| record.body) {
        Some(Body::Mmap { mapping, .. }) if mapping.address == code.address() => {
            Ok((mapping, region(code.address())?))
        }
        other => bail!("expected a mapping at {:#x}, but saw {other:?}", code.address()),
    }
}

/// An MMAP2 record says what `/proc/self/maps` does. A file without a build id keeps its device and
/// inode.
#[pmu_case(own_task, procfs)]
#[test_case(0 => Holds; "plain")]
#[test_case(flag::BUILD_ID => Holds.needs(mmap_build_id); "no build id to give")]
fn mmap2_record(flags: u64) -> Result<Holds> {
    let (seen, Region { device, inode, path, .. }) = mapped(&file_with(b"code")?, flags)?;
    let (device, inode, protection) =
        (Some(device), Some(inode), Some((PROT_READ | PROT_EXEC) as u32));
    let wanted = Mapping {
        len: page_size() as u64,
        device,
        inode,
        build_id: None,
        protection,
        path,
        ..seen
    };
    ensure!(seen == wanted, "expected {wanted:?}, but saw {seen:?}");
    Ok(Holds)
}

/// The least that the kernel takes for an ELF file with this build id: a header, one segment and
/// its note.
fn elf_with_build_id(id: &[u8]) -> Vec<u8> {
    use nix::libc::{ET_DYN, Elf64_Ehdr as Header, Elf64_Phdr as Segment, PT_NOTE};
    use std::mem::offset_of;
    const MAGIC_AND_CLASS: &[u8] = b"\x7fELF\x02";
    const OWNER: &[u8] = b"GNU\0";
    const NT_GNU_BUILD_ID: u32 = 3;
    const SEGMENT: usize = size_of::<Header>();
    const NOTE: usize = SEGMENT + size_of::<Segment>();
    let note_header = [OWNER.len() as u32, id.len() as u32, NT_GNU_BUILD_ID].map(u32::to_ne_bytes);
    let note = [note_header.as_flattened(), OWNER, id].concat();
    let mut file = vec![0; page_size()];
    let mut put =
        |offset: usize, bytes: &[u8]| file[offset..][..bytes.len()].copy_from_slice(bytes);
    put(0, MAGIC_AND_CLASS);
    put(offset_of!(Header, e_type), &ET_DYN.to_ne_bytes());
    put(offset_of!(Header, e_phoff), &SEGMENT.to_ne_bytes());
    put(offset_of!(Header, e_phnum), &1u16.to_ne_bytes());
    put(SEGMENT + offset_of!(Segment, p_type), &PT_NOTE.to_ne_bytes());
    put(SEGMENT + offset_of!(Segment, p_offset), &NOTE.to_ne_bytes());
    put(SEGMENT + offset_of!(Segment, p_filesz), &note.len().to_ne_bytes());
    put(NOTE, &note);
    file
}

/// With `build_id`, an MMAP2 record carries the file's build id at its own length.
#[pmu_case(own_task, procfs, mmap_build_id)]
#[test_case("twenty bytes of SHA1" => "twenty bytes of SHA1"; "longest")]
#[test_case("8 bytes." => "8 bytes."; "short")]
fn mmap2_build_id(id: &'static str) -> Result<String> {
    let (seen, _) = mapped(&file_with(&elf_with_build_id(id.as_bytes()))?, flag::BUILD_ID)?;
    Ok(String::from_utf8_lossy(&seen.build_id.context("the record has no build id")?).into_owned())
}

/// One event's wish for build ids does not mark the records of another. The result is whether it
/// did.
#[pmu_case(own_task, mmap_build_id)]
#[whether("the other event's record is marked")]
#[test_case(=> false.since("record-header-reuse", true))]
fn build_id_mark_of_neighbour() -> Result<bool> {
    let plain = tracker(flag::MMAP | flag::MMAP2);
    // Whichever way the kernel walks its events, a plain one comes after the one in the middle.
    let events = [
        plain.open(Target::SELF)?,
        plain.with(flag::BUILD_ID).open(Target::SELF)?,
        plain.open(Target::SELF)?,
    ];
    let mut rings = events.iter().map(Ring::map).collect::<Result<Vec<_>, _>>()?;
    Code::map(&file_with(&elf_with_build_id(b"8 bytes."))?)?;
    let mut marks = Vec::new();
    for ring in &mut rings {
        marks.push(ring.drain()?.pop().context("no record came")?.misc & misc::MMAP_BUILD_ID != 0);
    }
    ensure!(marks[1], "the event that asked for build ids got none");
    Ok(marks[0] || marks[2])
}

fn overlayfs(host: &Host) -> Gate {
    let listed = host
        .read("proc/filesystems")
        .is_some_and(|list| list.split_whitespace().any(|name| name == "overlay"));
    require(
        listed,
        "the kernel has no overlayfs loaded",
        "boot an x86 kernel that has CONFIG_OVERLAY_FS",
    )
}

/// The layer of an overlay that a record describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layer {
    Overlay,
    Backing,
}
use Layer::*;

#[derive(Clone, Copy)]
enum Part {
    Path,
    Device,
}

/// For a file on overlayfs, an MMAP2 record gives the overlay's path and device, not the backing
/// file's.
#[pmu_case(disposable, own_task, root, overlayfs)]
#[test_case(Part::Path => Overlay.since("overlay-mmap-path", Backing))]
#[test_case(Part::Device => Overlay.since("overlay-mmap-device", Backing))]
fn mmap2_on_overlay(part: Part) -> Result<Layer> {
    ensure!(
        disposable(host::current()).is_ok(),
        "file systems are mounted only on a disposable machine"
    );
    // The mounts are in a namespace of the row's own, and go with it.
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
    mount(Some("tmpfs"), "/tmp", Some("tmpfs"), MsFlags::empty(), None::<&str>)?;
    ["/tmp/top", "/tmp/bottom", "/tmp/merged"].into_iter().try_for_each(fs::create_dir)?;
    fs::write("/tmp/bottom/code", "code")?;
    mount(
        Some("overlay"),
        "/tmp/merged",
        Some("overlay"),
        MsFlags::MS_RDONLY,
        Some("lowerdir=/tmp/top:/tmp/bottom"),
    )?;
    let (seen, _) = mapped(&File::open("/tmp/merged/code")?, 0)?;
    let device =
        |directory| fs::metadata(directory).map(|about| (major(about.dev()), minor(about.dev())));
    Ok(match part {
        Part::Path if seen.path == "/tmp/merged/code" => Overlay,
        // The backing file's path starts at the root of its layer.
        Part::Path if seen.path == "/code" => Backing,
        Part::Device if seen.device == Some(device("/tmp/merged")?) => Overlay,
        Part::Device if seen.device == Some(device("/tmp/bottom")?) => Backing,
        _ => bail!("{seen:?} describes neither layer"),
    })
}
