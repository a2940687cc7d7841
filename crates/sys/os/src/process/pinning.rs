//! Pins memory against the user's `RLIMIT_MEMLOCK`, by way of io_uring.

use nix::errno::Errno;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// An io_uring with one registered buffer, which stays pinned while this lives.
#[derive(Debug)]
pub struct PinnedBuffer {
    _ring: OwnedFd,
    _buffer: Vec<u8>,
}

impl PinnedBuffer {
    /// Pins a word.
    pub fn new() -> nix::Result<Self> {
        const IORING_REGISTER_BUFFERS: u32 = 0;
        const PARAMS_WORDS: usize = 15;
        let mut params = [0u64; PARAMS_WORDS];
        // SAFETY: the array is as large as `struct io_uring_params`, which the kernel fills in.
        let fd = Errno::result(unsafe {
            libc::syscall(libc::SYS_io_uring_setup, 1, params.as_mut_ptr())
        })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let ring = unsafe { OwnedFd::from_raw_fd(fd as i32) };
        let mut buffer = vec![0; size_of::<u64>()];
        let vector = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        // SAFETY: the vector outlives the call, and as nothing is submitted the buffer is never
        // written.
        Errno::result(unsafe {
            libc::syscall(
                libc::SYS_io_uring_register,
                ring.as_raw_fd(),
                IORING_REGISTER_BUFFERS,
                &raw const vector,
                1,
            )
        })?;
        Ok(Self { _ring: ring, _buffer: buffer })
    }
}
