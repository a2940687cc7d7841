use crate::Malformed;
use event::abi::{branch, misc, sample};
use event::{Attr, Cursor, Reading, Truncated};
use os::trace;

/// A sample. A field is `None` when `sample_type` does not ask for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// The header's [`event::abi::misc`] bits.
    pub misc: u16,
    /// The event's id, at its fixed first position.
    pub identifier: Option<u64>,
    /// The instruction's address.
    pub ip: Option<u64>,
    /// Process and thread.
    pub task: Option<(u32, u32)>,
    /// Nanoseconds on the event's clock.
    pub time: Option<u64>,
    /// The data's address.
    pub addr: Option<u64>,
    /// The id of the event, or of the one that it was inherited from.
    pub id: Option<u64>,
    /// The id of the event itself.
    pub stream_id: Option<u64>,
    /// The CPU.
    pub cpu: Option<u32>,
    /// The period that ended with this sample.
    pub period: Option<u64>,
    /// The counts at this moment.
    pub reading: Option<Reading>,
    /// Return addresses and context markers.
    pub callchain: Option<Vec<u64>>,
    /// The driver's own data.
    pub raw: Option<Vec<u8>>,
    /// Three words a branch: source, target and flags.
    pub branches: Option<Vec<u64>>,
    /// With `PERF_SAMPLE_BRANCH_COUNTERS`, a word for each of those branches.
    pub branch_counters: Vec<u64>,
    /// User registers, in the order of the mask.
    pub regs_user: Option<Vec<u64>>,
    /// The valid part of the user stack.
    pub stack_user: Option<Vec<u8>>,
    /// The cost, in either layout.
    pub weight: Option<u64>,
    /// Where the data came from.
    pub data_src: Option<u64>,
    /// Transactional-memory flags.
    pub transaction: Option<u64>,
    /// Registers at the interrupt, in the order of the mask.
    pub regs_intr: Option<Vec<u64>>,
    /// The data's physical address.
    pub phys_addr: Option<u64>,
    /// The task's cgroup.
    pub cgroup: Option<u64>,
    /// The size of the page at `addr`.
    pub data_page_size: Option<u64>,
    /// The size of the page at `ip`.
    pub code_page_size: Option<u64>,
}

/// One entry of a branch stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The branch's address.
    pub from: u64,
    /// Its target.
    pub to: u64,
    /// The bit fields of `struct perf_branch_entry`.
    pub flags: u64,
}

fn registers(cursor: &mut Cursor, mask: u64) -> Result<Vec<u64>, Truncated> {
    const ABI_NONE: u64 = 0;
    let count = if cursor.u64()? == ABI_NONE { 0 } else { mask.count_ones() };
    cursor.words(count.into())
}

/// Gives the entries, and leaves the words of their counters in `counters`.
fn branches(
    cursor: &mut Cursor,
    filter: u64,
    counters: &mut Vec<u64>,
) -> Result<Vec<u64>, Truncated> {
    let count = cursor.u64()?;
    cursor.u64_if(filter & branch::HW_INDEX != 0)?;
    let entries = cursor.words(count.saturating_mul(3))?;
    if filter & branch::COUNTERS != 0 {
        *counters = cursor.words(count)?;
    }
    Ok(entries)
}

fn stack(cursor: &mut Cursor) -> Result<Vec<u8>, Truncated> {
    let size = cursor.u64()?;
    let dump = cursor.bytes(size as usize)?;
    let valid = cursor.u64_if(size != 0)?.unwrap_or(0);
    Ok(dump.get(..valid as usize).ok_or(Truncated)?.to_vec())
}

impl Sample {
    pub(crate) fn parse(mut cursor: Cursor, misc: u16, attr: &Attr) -> Result<Self, Malformed> {
        let mut branch_counters = Vec::new();
        let has = |field| attr.sample_type & field != 0;
        let c = &mut cursor;
        let pair = |c: &mut Cursor| Ok::<_, Truncated>((c.u32()?, c.u32()?));
        // Fields are evaluated as written, which is the order in which the kernel writes them.
        let parsed = Self {
            misc,
            identifier: c.u64_if(has(sample::IDENTIFIER))?,
            ip: c.u64_if(has(sample::IP))?,
            task: has(sample::TID).then(|| pair(c)).transpose()?,
            time: c.u64_if(has(sample::TIME))?,
            addr: c.u64_if(has(sample::ADDR))?,
            id: c.u64_if(has(sample::ID))?,
            stream_id: c.u64_if(has(sample::STREAM_ID))?,
            cpu: has(sample::CPU).then(|| pair(c)).transpose()?.map(|(cpu, _reserved)| cpu),
            period: c.u64_if(has(sample::PERIOD))?,
            reading: has(sample::READ).then(|| Reading::parse(c, attr.read_format)).transpose()?,
            callchain: has(sample::CALLCHAIN)
                .then(|| c.u64().and_then(|len| c.words(len)))
                .transpose()?,
            raw: has(sample::RAW)
                .then(|| c.u32().and_then(|len| c.bytes(len as usize)))
                .transpose()?
                .map(Vec::from),
            branches: has(sample::BRANCH_STACK)
                .then(|| branches(c, attr.branch_sample_type, &mut branch_counters))
                .transpose()?,
            branch_counters,
            regs_user: has(sample::REGS_USER).then(|| registers(c, attr.regs_user)).transpose()?,
            stack_user: has(sample::STACK_USER).then(|| stack(c)).transpose()?,
            weight: c.u64_if(has(sample::WEIGHT | sample::WEIGHT_STRUCT))?,
            data_src: c.u64_if(has(sample::DATA_SRC))?,
            transaction: c.u64_if(has(sample::TRANSACTION))?,
            regs_intr: has(sample::REGS_INTR).then(|| registers(c, attr.regs_intr)).transpose()?,
            phys_addr: c.u64_if(has(sample::PHYS_ADDR))?,
            cgroup: c.u64_if(has(sample::CGROUP))?,
            data_page_size: c.u64_if(has(sample::DATA_PAGE_SIZE))?,
            code_page_size: c.u64_if(has(sample::CODE_PAGE_SIZE))?,
        };
        if cursor.0.is_empty() { Ok(parsed) } else { Err(Malformed::Excess(cursor.0.len())) }
    }

    /// Whether any of `samples` has a bit of `mask` in the word at byte `offset` of its raw data.
    pub fn any_has_raw_bits(samples: &[Self], offset: usize, mask: u64) -> bool {
        let word = |sample: &Self| Cursor(sample.raw.as_deref()?.get(offset..)?).u64().ok();
        let is_seen = samples.iter().filter_map(word).any(|word| word & mask != 0);
        trace::say(|| format!("some raw sample has {mask:#x} at byte {offset}: {is_seen}"));
        trace::note(|| trace::Entry::RawBits { offset, mask, seen: trace::Seen::HasBits(is_seen) });
        is_seen
    }

    /// The branch stack, newest first.
    pub fn branch_stack(&self) -> Vec<Branch> {
        let entries = self.branches.as_deref().unwrap_or_default().chunks_exact(3);
        entries.map(|words| Branch { from: words[0], to: words[1], flags: words[2] }).collect()
    }

    /// Whether the kernel says that the sample was taken in user mode.
    pub fn in_user_mode(&self) -> bool {
        self.misc & misc::MODE == misc::USER
    }
}
