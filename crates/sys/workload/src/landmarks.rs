//! The addresses that the workloads of [`crate::x86_paths`] report of themselves.

/// The branches of one turn of `known_path`, in the order in which it takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is the kind of branch that it is named after")]
pub enum Step {
    Call,
    Return,
    IndirectCall,
    SecondReturn,
    Jump,
    IndirectJump,
    Conditional,
}

impl Step {
    /// Every step, in order.
    pub const ALL: [Self; 7] = [
        Self::Call,
        Self::Return,
        Self::IndirectCall,
        Self::SecondReturn,
        Self::Jump,
        Self::IndirectJump,
        Self::Conditional,
    ];
}

/// The source and the target of each [`Step`].
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Path(pub [[u64; 2]; 7]);

impl Path {
    /// Instructions in one turn.
    pub const TURN: u64 = 32;

    /// The step that has exactly this source and target.
    pub fn step(&self, from: u64, to: u64) -> Option<Step> {
        self.0.iter().position(|step| *step == [from, to]).map(|place| Step::ALL[place])
    }

    /// Whether an address lies in the loop or in its two functions, which come before it.
    pub fn contains(&self, address: u64) -> bool {
        (self.0[Step::Return as usize][0]..=self.0[Step::Conditional as usize][0])
            .contains(&address)
    }
}

/// The instructions of `marked_loop` that an event can single out. The load is the first of the
/// loop.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[allow(missing_docs, reason = "each is the address of the instruction that it is named after")]
pub struct MarkedLoop {
    pub load: u64,
    pub store: u64,
    pub branch: u64,
}

impl MarkedLoop {
    /// Instructions in one turn.
    pub const TURN: u64 = 32;
    /// Throughout the loop, `rcx`, `rdx` and `r8` to `r15` each hold this plus their number in an
    /// instruction's encoding.
    pub const MARK: u64 = 0x1234_5678_0000;
    /// The lower half of `xmm5` holds this, and the upper half zero.
    pub const XMM5: u64 = Self::MARK + 15;

    /// Whether an address lies in the loop.
    pub fn contains(&self, address: u64) -> bool {
        (self.load..=self.branch).contains(&address)
    }
}

/// Whether an address of x86-64 is in the kernel's half.
pub fn is_kernel_address(address: u64) -> bool {
    address >> 63 == 1
}

/// The addresses of two functions with frames, of which the outer calls the inner.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct FramedCalls {
    /// The first instruction of the outer one.
    pub outer: u64,
    /// That of the inner one, which saves the frame pointer.
    pub inner: u64,
    /// One of the inner one's at which its frame is complete.
    pub within_inner: u64,
    /// Where the inner one returns to, and where the outer one does.
    pub returns: [u64; 2],
}
