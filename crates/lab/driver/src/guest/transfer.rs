//! Moves files into and out of a running guest.

use super::memory::Memory;
use super::running::Guest;
use crate::Usage;
use anyhow::{Context, Result, bail, ensure};
use lab_link::{Extent, Reply, Request};
use std::fs;
use std::path::PathBuf;

/// The path in the guest and the length of each file in a buffer.
type Listing = Vec<(String, u64)>;

impl Guest {
    fn memory(&self) -> Result<&Memory> {
        self.memory.as_ref().context("the guest was started without shared memory")
    }

    /// Has the guest serve a request, and gives its reply, if any.
    pub(crate) fn ask(&mut self, request: &Request) -> Result<Option<Reply>> {
        let mut reply = None;
        self.send(request);
        self.next_notice(&mut |line| reply = serde_json::from_str(line).ok(), &mut || false)?;
        match reply {
            Some(Reply::Failed(why)) => bail!(why),
            other => Ok(other),
        }
    }

    /// The same, but gives the extents of the buffer that the guest offers.
    fn ask_for_buffer(&mut self, request: &Request) -> Result<Vec<Extent>> {
        match self.ask(request)? {
            Some(Reply::Buffer(list)) => Ok(serde_json::from_slice(&self.memory()?.read(&list)?)?),
            _ => Ok(vec![]),
        }
    }

    /// The contents of some files, end to end.
    fn pack(&self, files: &[(PathBuf, PathBuf)]) -> Result<(Vec<u8>, Listing)> {
        // A file is in the guest's memory twice while it arrives, and the kernel needs room too.
        let most = self.memory()?.bytes / 3;
        let (mut contents, mut names) = (Vec::new(), Vec::new());
        for (in_guest, on_host) in files {
            let cannot_read = || format!("cannot read {}", on_host.display());
            let total =
                contents.len() as u64 + fs::metadata(on_host).with_context(cannot_read)?.len();
            ensure!(
                total <= most,
                Usage(format!(
                    "with {}, the files are more than the {} MiB that the guest can take",
                    on_host.display(),
                    most >> 20
                ))
            );
            let file = fs::read(on_host).with_context(cannot_read)?;
            names.push((in_guest.to_string_lossy().into_owned(), file.len() as u64));
            contents.extend(file);
        }
        Ok((contents, names))
    }

    /// Copies files into the guest. Each has its path there, and here.
    pub fn push(&mut self, files: &[(PathBuf, PathBuf)]) -> Result<()> {
        let (contents, names) = self.pack(files)?;
        let buffer = self.reserve(contents.len() as u64)?;
        self.store(&buffer, &contents, names)
    }

    /// Pushes files through the buffer that the guest has ready, unless that is too small.
    pub(super) fn push_into(
        &mut self,
        buffer: &[Extent],
        files: &[(PathBuf, PathBuf)],
    ) -> Result<()> {
        let (contents, names) = self.pack(files)?;
        let room: u64 = buffer.iter().map(|(_, len)| len).sum();
        if contents.len() as u64 <= room {
            self.store(buffer, &contents, names)
        } else {
            self.push(files)
        }
    }

    /// Has the guest make a buffer.
    pub(super) fn reserve(&mut self, bytes: u64) -> Result<Vec<Extent>> {
        self.ask_for_buffer(&Request::Reserve(bytes))
    }

    fn store(&mut self, buffer: &[Extent], contents: &[u8], names: Listing) -> Result<()> {
        self.memory()?.write(buffer, contents)?;
        self.ask(&Request::Store(names)).map(drop)
    }

    /// The contents of one of the guest's files.
    pub fn pull(&mut self, path: &str) -> Result<Vec<u8>> {
        let buffer = self.ask_for_buffer(&Request::Send(path.into()))?;
        let contents = self.memory()?.read(&buffer)?;
        self.ask(&Request::Store(vec![])).map(|_| contents)
    }
}
