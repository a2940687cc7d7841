//! The smallest BPF programs: each returns a constant. That is enough to see what attaching one
//! does to an event.

use nix::errno::Errno;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// `enum bpf_prog_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// For kprobes and uprobes.
    Probe = 2,
    /// For tracepoints.
    Tracepoint = 5,
    /// For sampling events.
    PerfEvent = 7,
}

/// `struct bpf_insn`. Both registers are always r0.
#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    immediate: i32,
}

/// The start of `union bpf_attr`, for `BPF_PROG_LOAD`.
#[repr(C)]
struct LoadRequest {
    kind: u32,
    instruction_count: u32,
    instructions: u64,
    license: u64,
}

/// A loaded program. The kernel unloads it once this is dropped and no event holds it.
#[derive(Debug)]
pub struct Program(OwnedFd);

impl Program {
    /// Loads a program that returns `value`. An event drops the sample if that is 0.
    pub fn returning(kind: Kind, value: i32) -> io::Result<Self> {
        const BPF_PROG_LOAD: i32 = 5;
        const MOVE_IMMEDIATE: u8 = 0xb7;
        const EXIT: u8 = 0x95;
        let instruction =
            |code, immediate| Instruction { code, registers: 0, offset: 0, immediate };
        let instructions = [instruction(MOVE_IMMEDIATE, value), instruction(EXIT, 0)];
        let request = LoadRequest {
            kind: kind as u32,
            instruction_count: instructions.len() as u32,
            instructions: instructions.as_ptr() as u64,
            license: c"GPL".as_ptr() as u64,
        };
        // SAFETY: the kernel only reads the request and what it points to, all of which outlives
        // the call.
        let fd = unsafe {
            libc::syscall(
                libc::SYS_bpf,
                BPF_PROG_LOAD,
                &raw const request,
                size_of::<LoadRequest>(),
            )
        };
        let fd = Errno::result(fd)? as i32;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// A line of the program's fdinfo, such as `prog_id` or `prog_tag`.
    pub fn info(&self, name: &str) -> io::Result<String> {
        let text = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", self.0.as_raw_fd()))?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        Ok(value
            .ok_or_else(|| io::Error::other(format!("the program's fdinfo has no {name}")))?
            .trim()
            .into())
    }
}

impl AsFd for Program {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
