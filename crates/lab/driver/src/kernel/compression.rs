//! The forms of compression that kernels, modules and packages come in.

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

/// No kernel or module is larger, even with its debug information.
pub const MOST_FOR_A_FILE: u64 = 2 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Gzip,
    Xz,
    Lzma,
    Zstd,
    Bzip2,
    Lz4,
}

const MAGICS: [(&[u8], Format); 7] = [
    (b"\x1f\x8b\x08", Format::Gzip),
    (b"\xfd7zXZ\0", Format::Xz),
    (b"\x5d\0\0", Format::Lzma),
    (b"\x28\xb5\x2f\xfd", Format::Zstd),
    (b"BZh", Format::Bzip2),
    (b"\x04\x22\x4d\x18", Format::Lz4),
    // The legacy frame, which the kernel's build writes.
    (b"\x02\x21\x4c\x18", Format::Lz4),
];

fn format_of(head: &[u8]) -> Option<Format> {
    MAGICS.iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, format)| *format)
}

pub fn is_compressed(head: &[u8]) -> bool {
    format_of(head).is_some()
}

/// Reads one stream, and no further.
fn decoder<'a>(format: Format, input: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
    const MOST_KIB: u32 = 1 << 20;
    Ok(match format {
        Format::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
        Format::Xz => Box::new(lzma_rust2::XzReader::new(input, false)),
        Format::Lzma => Box::new(lzma_rust2::LzmaReader::new_mem_limit(input, MOST_KIB, None)?),
        Format::Zstd => Box::new(ruzstd::decoding::StreamingDecoder::new(input)?),
        Format::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
        Format::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
    })
}

/// Copies the plain contents of `input`, which need not be compressed. Streams may follow each
/// other, as Alpine's do. What follows the last, such as a signature, is left.
pub fn copy_plain(mut input: impl BufRead, output: &mut impl Write, most: u64) -> Result<()> {
    let (first, mut copied) = (format_of(input.fill_buf()?), 0);
    let Some(format) = first else {
        copied = io::copy(&mut input.take(most + 1), output)?;
        ensure!(copied <= most, "it has more than {} MiB", most >> 20);
        return Ok(());
    };
    loop {
        let mut stream = decoder(format, &mut input)?.take(most + 1 - copied);
        copied += io::copy(&mut stream, output).context("it is damaged or cut short")?;
        ensure!(copied <= most, "it expands to more than {} MiB", most >> 20);
        drop(stream);
        // The buffer may end within the next stream's magic number.
        let next = input.fill_buf()?;
        let begins = |magic: &[u8]| magic.iter().zip(next).all(|(wanted, seen)| wanted == seen);
        if next.is_empty() || !MAGICS.iter().any(|(magic, it)| *it == format && begins(magic)) {
            return Ok(());
        }
    }
}

/// The plain contents of some bytes.
pub fn plain(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    copy_plain(bytes, &mut plain, MOST_FOR_A_FILE).map(|()| plain)
}

/// Writes the plain contents of `file` to `target`.
pub fn expand(file: &Path, target: &Path) -> Result<()> {
    copy_plain(BufReader::new(File::open(file)?), &mut File::create(target)?, MOST_FOR_A_FILE)
        .with_context(|| format!("cannot expand {}", file.display()))
}

/// The start of a file's plain contents, which is enough to tell what it is.
pub fn head(file: &Path) -> Result<Vec<u8>> {
    let (mut input, mut head) = (BufReader::new(File::open(file)?), Vec::new());
    let contents = match format_of(input.fill_buf()?) {
        Some(format) => decoder(format, input)?,
        None => Box::new(input),
    };
    contents.take(1024).read_to_end(&mut head)?;
    Ok(head)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use proptest::prelude::*;

    pub fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    proptest! {
        #[test]
        fn streams_are_joined_and_a_trailer_is_left(first: Vec<u8>, second: Vec<u8>, buffer in 6..64usize) {
            let (file, mut plain) = ([gzip(&first), gzip(&second), b"signature".into()].concat(), Vec::new());
            copy_plain(BufReader::with_capacity(buffer, &file[..]), &mut plain, 1000).unwrap();
            prop_assert_eq!(plain, [first, second].concat());
        }
    }

    #[test]
    fn what_is_too_large_or_cut_short_is_refused() {
        let file = gzip(&vec![0; 3 << 20]);
        let error = |file: &[u8], most| copy_plain(file, &mut io::sink(), most).unwrap_err();
        assert_eq!(error(&file, 2 << 20).to_string(), "it expands to more than 2 MiB");
        assert_eq!(error(&file[..100], 4 << 20).to_string(), "it is damaged or cut short");
    }
}
