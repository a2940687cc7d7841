//! The process's own view of its memory.

use std::io;

/// A line of `/proc/self/maps`.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Region {
    pub is_code: bool,
    pub start: u64,
    pub file_offset: u64,
    pub device: (u32, u32),
    pub inode: u64,
    pub path: String,
}

fn parse(line: &str, address: u64) -> Option<Region> {
    let [range, access, offset, device, inode, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
    (hex(start)?..hex(end)?).contains(&address).then_some(Region {
        is_code: access.contains('x'),
        start: hex(start)?,
        file_offset: hex(offset)?,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode: inode.parse().ok()?,
        path: path.trim_start().to_owned(),
    })
}

/// The region that holds `address`.
pub fn region(address: u64) -> io::Result<Region> {
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    maps.lines()
        .find_map(|line| parse(line, address))
        .ok_or_else(|| io::Error::other(format!("nothing is mapped at {address:#x}")))
}

/// Where the byte at `address` lies in the file that is mapped there.
pub fn file_offset(address: u64) -> io::Result<u64> {
    region(address).map(|region| address - region.start + region.file_offset)
}
