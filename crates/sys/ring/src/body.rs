//! The kinds of record, and their fields.

use crate::Sample;
use event::abi::{misc, record};
use event::{Attr, Cursor, Reading, Truncated};

/// The subject of an MMAP or MMAP2 record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The first address.
    pub address: u64,
    /// The length in bytes.
    pub len: u64,
    /// The device's major and minor number; MMAP2 only.
    pub device: Option<(u32, u32)>,
    /// The inode; MMAP2 only.
    pub inode: Option<u64>,
    /// The file's build id, which takes the place of device and inode; MMAP2 only.
    pub build_id: Option<Vec<u8>>,
    /// The `PROT_*` bits; MMAP2 only.
    pub protection: Option<u32>,
    /// The file.
    pub path: String,
}

/// One record of the ring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// See [`event::abi::record`].
    pub kind: u32,
    /// See [`event::abi::misc`].
    pub misc: u16,
    /// What the record says.
    pub body: Body,
    /// The identifying fields that `sample_id_all` appends to records other than samples.
    pub sample_id: Vec<u64>,
}

impl Record {
    /// The sample, if this is one.
    pub fn into_sample(self) -> Option<Sample> {
        match self.body {
            Body::Sample(sample) => Some(*sample),
            _ => None,
        }
    }
}

/// A process and one of its threads.
pub type Ids = (u32, u32);

/// The contents of a record, named as in `perf_event_open(2)`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of the kernel's records")]
pub enum Body {
    Sample(Box<Sample>),
    Lost {
        id: u64,
        count: u64,
    },
    Throttle {
        time: u64,
        id: u64,
        stream_id: u64,
    },
    Unthrottle {
        time: u64,
        id: u64,
        stream_id: u64,
    },
    Comm {
        task: Ids,
        name: String,
    },
    /// MMAP or MMAP2. Only the second has flags, and the generation of its inode.
    Mmap {
        task: Ids,
        mapping: Mapping,
        pgoff: u64,
        flags: Option<u32>,
        generation: Option<u64>,
    },
    Fork {
        task: Ids,
        parent: Ids,
        time: u64,
    },
    Exit {
        task: Ids,
        parent: Ids,
        time: u64,
    },
    Read {
        task: Ids,
        reading: Reading,
    },
    Aux {
        offset: u64,
        size: u64,
        flags: u64,
    },
    ItraceStart {
        task: Ids,
    },
    Switch,
    SwitchCpuWide {
        next_or_previous: Ids,
    },
    /// A device and an inode for each namespace.
    Namespaces {
        task: Ids,
        links: Vec<(u64, u64)>,
    },
    Ksymbol {
        address: u64,
        len: u32,
        kind: u16,
        flags: u16,
        name: String,
    },
    Bpf {
        kind: u16,
        id: u32,
        tag: Vec<u8>,
    },
    Cgroup {
        id: u64,
        path: String,
    },
    TextPoke {
        address: u64,
        old: Vec<u8>,
        new: Vec<u8>,
    },
    DeferredCallchain {
        cookie: u64,
        ips: Vec<u64>,
    },
    /// A record of another type, unparsed.
    Other(Vec<u8>),
}

/// A string must end within its record.
fn text(cursor: &Cursor) -> Result<String, Truncated> {
    let text = std::ffi::CStr::from_bytes_until_nul(cursor.0).map_err(|_| Truncated)?;
    Ok(text.to_string_lossy().into_owned())
}

fn ids(cursor: &mut Cursor) -> Result<Ids, Truncated> {
    Ok((cursor.u32()?, cursor.u32()?))
}

fn build_id(cursor: &mut Cursor) -> Result<Vec<u8>, Truncated> {
    const ROOM: usize = 20;
    let (len_and_padding, id) = (cursor.bytes(4)?, cursor.bytes(ROOM)?);
    Ok(id.get(..len_and_padding[0].into()).ok_or(Truncated)?.to_vec())
}

fn mmap(cursor: &mut Cursor, extended: bool, misc: u16) -> Result<Body, Truncated> {
    let (task, address, len, pgoff) = (ids(cursor)?, cursor.u64()?, cursor.u64()?, cursor.u64()?);
    let (mut device, mut inode, mut id, mut protection, mut flags) = (None, None, None, None, None);
    let mut generation = None;
    if extended {
        if misc & misc::MMAP_BUILD_ID != 0 {
            id = Some(build_id(cursor)?);
        } else {
            device = Some((cursor.u32()?, cursor.u32()?));
            inode = Some(cursor.u64()?);
            generation = Some(cursor.u64()?);
        }
        protection = Some(cursor.u32()?);
        flags = Some(cursor.u32()?);
    }
    let mapping =
        Mapping { address, len, device, inode, build_id: id, protection, path: text(cursor)? };
    Ok(Body::Mmap { task, mapping, pgoff, flags, generation })
}

fn fork_or_exit(cursor: &mut Cursor, kind: u32) -> Result<Body, Truncated> {
    let ((pid, ppid), (tid, ptid), time) = (ids(cursor)?, ids(cursor)?, cursor.u64()?);
    let (task, parent) = ((pid, tid), (ppid, ptid));
    Ok(if kind == record::FORK {
        Body::Fork { task, parent, time }
    } else {
        Body::Exit { task, parent, time }
    })
}

fn namespaces(cursor: &mut Cursor) -> Result<Body, Truncated> {
    let (task, count) = (ids(cursor)?, cursor.u64()?);
    let links = (0..count).map(|_| Ok((cursor.u64()?, cursor.u64()?))).collect::<Result<_, _>>()?;
    Ok(Body::Namespaces { task, links })
}

fn bpf(cursor: &mut Cursor) -> Result<Body, Truncated> {
    const TAG_BYTES: usize = 8;
    let (kind, _flags, id) = (cursor.u16()?, cursor.u16()?, cursor.u32()?);
    Ok(Body::Bpf { kind, id, tag: cursor.bytes(TAG_BYTES)?.into() })
}

fn text_poke(cursor: &mut Cursor) -> Result<Body, Truncated> {
    let (address, old_len, new_len) = (cursor.u64()?, cursor.u16()?, cursor.u16()?);
    Ok(Body::TextPoke {
        address,
        old: cursor.bytes(old_len.into())?.into(),
        new: cursor.bytes(new_len.into())?.into(),
    })
}

/// Parses a record other than a sample. Fields are evaluated as written, which is the kernel's
/// order.
pub(crate) fn side_band(
    kind: u32,
    misc: u16,
    mut cursor: Cursor,
    attr: &Attr,
) -> Result<Body, Truncated> {
    let c = &mut cursor;
    Ok(match kind {
        record::LOST => Body::Lost { id: c.u64()?, count: c.u64()? },
        record::THROTTLE => Body::Throttle { time: c.u64()?, id: c.u64()?, stream_id: c.u64()? },
        record::UNTHROTTLE => {
            Body::Unthrottle { time: c.u64()?, id: c.u64()?, stream_id: c.u64()? }
        }
        record::COMM => Body::Comm { task: ids(c)?, name: text(c)? },
        record::MMAP | record::MMAP2 => mmap(c, kind == record::MMAP2, misc)?,
        record::FORK | record::EXIT => fork_or_exit(c, kind)?,
        record::READ => Body::Read { task: ids(c)?, reading: Reading::parse(c, attr.read_format)? },
        record::AUX => Body::Aux { offset: c.u64()?, size: c.u64()?, flags: c.u64()? },
        record::ITRACE_START => Body::ItraceStart { task: ids(c)? },
        record::SWITCH => Body::Switch,
        record::SWITCH_CPU_WIDE => Body::SwitchCpuWide { next_or_previous: ids(c)? },
        record::NAMESPACES => namespaces(c)?,
        record::KSYMBOL => Body::Ksymbol {
            address: c.u64()?,
            len: c.u32()?,
            kind: c.u16()?,
            flags: c.u16()?,
            name: text(c)?,
        },
        record::BPF_EVENT => bpf(c)?,
        record::CGROUP => Body::Cgroup { id: c.u64()?, path: text(c)? },
        record::TEXT_POKE => text_poke(c)?,
        record::CALLCHAIN_DEFERRED => Body::DeferredCallchain {
            cookie: c.u64()?,
            ips: c.u64().and_then(|count| c.words(count))?,
        },
        _ => Body::Other(c.0.into()),
    })
}
