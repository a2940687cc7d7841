//! Kernel images.

use super::compression::{GZIP, expand, head};
use crate::Arch;
use crate::arch::Vmlinux;
use anyhow::{Context, Result, ensure};
use object::elf::{ET_REL, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, Object, ReadCache};
use std::fs::{self, File};
use std::path::Path;

const ELF: &[u8] = b"\x7fELF";

/// The architecture of a boot image or a vmlinux.
pub fn identify(image: &Path) -> Result<Arch> {
    // Some distributions ship Arm's image like this, which QEMU takes as it is.
    if head(image)?.starts_with(GZIP) {
        let plain = tempfile::NamedTempFile::new()?;
        expand(image, plain.path())?;
        let arch = identify_plain(plain.path())?;
        ensure!(
            arch.table().vmlinux == Vmlinux::DoesNotStart,
            "it is compressed with gzip: expand it first"
        );
        return Ok(arch);
    }
    identify_plain(image)
}

fn identify_plain(image: &Path) -> Result<Arch> {
    let (head, file) = (head(image)?, ReadCache::new(File::open(image)?));
    let elf = object::read::elf::ElfFile64::<Endianness, _>::parse(&file).ok();
    let program =
        elf.filter(|elf| elf.is_little_endian() && elf.elf_header().e_type(elf.endian()) != ET_REL);
    let is_for = |arch: &Arch| {
        let has_magic = |&(offset, magic): &(usize, &[u8])| {
            head.get(offset..).is_some_and(|rest| rest.starts_with(magic))
        };
        program.as_ref().is_some_and(|elf| elf.architecture() == arch.table().elf)
            || arch.table().image_magics.iter().any(has_magic)
    };
    let names: Vec<&str> = Arch::ALL.iter().map(|arch| arch.name()).collect();
    let found = Arch::ALL.iter().copied().find(is_for);
    found.with_context(|| {
        format!(
            "it is neither a bzImage, an Image nor an ELF vmlinux for {}, nor a .deb or .rpm",
            names.join(" or ")
        )
    })
}

fn has_pvh_entry(vmlinux: &Path) -> Result<bool> {
    const XEN_ELFNOTE_PHYS32_ENTRY: u32 = 18;
    let file = &ReadCache::new(File::open(vmlinux)?);
    let header = FileHeader64::<Endianness>::parse(file)?;
    let endian = header.endian()?;
    for segment in header.program_headers(endian, file)? {
        for note in segment.notes(endian, file)?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"Xen" && note.n_type(endian).0 == XEN_ELFNOTE_PHYS32_ENTRY {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Fails for a vmlinux of an architecture on which QEMU can never start one.
pub fn refuse_useless_vmlinux(image: &Path, arch: Arch) -> Result<()> {
    let is_useless = arch.table().vmlinux == Vmlinux::DoesNotStart && head(image)?.starts_with(ELF);
    let instead = arch.table().image_in_tree.unwrap_or_default();
    ensure!(!is_useless, "QEMU cannot start a vmlinux for {}: build {instead}", arch.name());
    Ok(())
}

/// Whether QEMU can start this ELF file as a kernel.
pub fn is_startable_vmlinux(vmlinux: &Path) -> bool {
    identify(vmlinux).is_ok_and(|arch| match arch.table().vmlinux {
        Vmlinux::Starts => true,
        Vmlinux::NeedsPvh => has_pvh_entry(vmlinux).unwrap_or(false),
        Vmlinux::DoesNotStart => false,
    })
}

/// The compressed vmlinux within a bzImage, by the fields of its setup header.
fn payload(bz_image: &[u8]) -> Option<&[u8]> {
    const SETUP_SECTS: usize = 0x1f1;
    const PAYLOAD_OFFSET: usize = 0x248;
    const PAYLOAD_LENGTH: usize = 0x24c;
    /// After xz and zstd, the build appends the uncompressed size.
    const TRAILER: usize = 4;
    let field =
        |at: usize| Some(u32::from_le_bytes(bz_image.get(at..at + 4)?.try_into().ok()?) as usize);
    let setup_bytes = (usize::from(*bz_image.get(SETUP_SECTS)?) + 1) * 512;
    let start = setup_bytes + field(PAYLOAD_OFFSET)?;
    bz_image.get(start..start + field(PAYLOAD_LENGTH)?.checked_sub(TRAILER)?)
}

fn extract_vmlinux(bz_image: &Path, scratch: &Path, target: &Path) -> Result<()> {
    let compressed = scratch.join("payload");
    fs::write(&compressed, payload(&fs::read(bz_image)?).context("it has no payload")?)?;
    expand(&compressed, target)?;
    ensure!(is_startable_vmlinux(target), "it has no PVH entry point");
    Ok(())
}

/// The GNU build ids in an image of any form. A kernel has its own, and those of its vDSOs.
pub fn build_ids(image: &Path, scratch: &Path) -> Result<Vec<String>> {
    let (bytes, plain) = (fs::read(image)?, scratch.join("plain"));
    let compressed = payload(&bytes).filter(|_| bytes.get(0x202..0x206) == Some(b"HdrS"));
    let Some(compressed) = compressed.or(bytes.starts_with(GZIP).then_some(&bytes)) else {
        return Ok(lab_link::build_ids(&bytes));
    };
    fs::write(scratch.join("payload"), compressed)?;
    let ids = expand(&scratch.join("payload"), &plain)
        .and_then(|()| Ok(lab_link::build_ids(&fs::read(&plain)?)));
    let _ = [scratch.join("payload"), plain].map(fs::remove_file);
    // The image may use a compression that only the kernel itself knows.
    Ok(ids.unwrap_or_default())
}

/// Writes the form of `image` that boots soonest: decompressing takes seconds under emulation.
pub fn write_quickest(image: &Path, scratch: &Path, target: &Path) -> Result<()> {
    let is_compressed = !head(image)?.starts_with(ELF);
    if !is_compressed || extract_vmlinux(image, scratch, target).is_err() {
        fs::write(target, fs::read(image)?)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn an_arm_image_is_known_plain_and_in_gzip() {
        let folder = tempfile::tempdir().unwrap();
        let image = folder.path().join("Image");
        fs::write(&image, [&[0; 0x38][..], b"ARMd"].concat()).unwrap();
        crate::command::output(std::process::Command::new("gzip").arg("--keep").arg(&image))
            .unwrap();
        assert_eq!(
            [&image, &image.with_extension("gz")].map(|file| identify(file).unwrap()),
            [Arch::Aarch64; 2]
        );
    }

    proptest! {
        #[test]
        fn a_payload_is_found_whole_or_not_at_all(offset in 0..64u32, length in 4..64u32, cut in 0..1200usize) {
            let mut image = vec![0; 1024];
            image[0x1f1] = 1;
            image[0x248..0x250].copy_from_slice([offset.to_le_bytes(), length.to_le_bytes()].as_flattened());
            image.extend((0..offset).map(|_| 0).chain((4..length).map(|_| 7)));
            let whole = vec![7; length as usize - 4];
            prop_assert_eq!(payload(&image[..cut.min(image.len())]), (cut >= image.len()).then_some(&whole[..]));
        }
    }
}
