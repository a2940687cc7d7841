//! Kernel images.

use super::compression::{self, is_compressed};
use crate::Arch;
use crate::arch::Vmlinux;
use anyhow::{Context, Result, bail, ensure};
use object::elf::{ET_REL, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::read::pe::PeFile64;
use object::{Endianness, Object, ObjectSection, ReadCache};
use std::fs::{self, File};
use std::path::Path;

const ELF: &[u8] = b"\x7fELF";
const UIMAGE: &[u8] = b"\x27\x05\x19\x56";

fn has_at(bytes: &[u8], offset: usize, magic: &[u8]) -> bool {
    bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic))
}

fn word_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(bytes.get(at..at + 4)?.try_into().ok()?) as usize)
}

/// The architecture of a bzImage, an Image or an ELF program.
fn arch_of(head: &[u8]) -> Option<Arch> {
    let elf = FileHeader64::<Endianness>::parse(head).ok();
    let program =
        elf.filter(|elf| elf.is_little_endian() && elf.e_type(Endianness::Little) != ET_REL);
    Arch::ALL.iter().copied().find(|arch| {
        program.is_some_and(|elf| elf.e_machine(Endianness::Little) == arch.table().e_machine)
            || arch.table().image_magic.is_some_and(|(at, magic)| has_at(head, at, magic))
    })
}

/// Whether a file that begins so may be a kernel, or have one inside.
pub fn may_be_one(head: &[u8]) -> bool {
    arch_of(head).is_some() || head.starts_with(b"MZ") || head.starts_with(UIMAGE)
}

/// What a wrapper holds: that of `CONFIG_EFI_ZBOOT`, of U-Boot, of a unified image or of POWER's
/// zImage.
fn wrapped_in(bytes: &[u8]) -> Option<&[u8]> {
    if bytes.starts_with(b"MZ") && has_at(bytes, 4, b"zimg") {
        let start = word_at(bytes, 8)?;
        return bytes.get(start..start + word_at(bytes, 12)?);
    }
    if bytes.starts_with(UIMAGE) {
        return bytes.get(64..);
    }
    if let Ok(unified) = PeFile64::parse(bytes) {
        return unified.section_by_name(".linux")?.data().ok();
    }
    object::File::parse(bytes).ok()?.section_by_name(".kernel:vmlinux.strip")?.data().ok()
}

/// The bzImage, Image or vmlinux in a file, without its wrappers.
pub fn peel(file: &Path) -> Result<(Arch, Vec<u8>)> {
    const MOST_WRAPPERS: usize = 6;
    let size = file.metadata()?.len();
    ensure!(size <= compression::MOST_FOR_A_FILE, "it has {} MiB, which no kernel has", size >> 20);
    let mut bytes = fs::read(file)?;
    for _ in 0..MOST_WRAPPERS {
        bytes = match (wrapped_in(&bytes), arch_of(&bytes)) {
            (Some(inner), _) => inner.to_vec(),
            (None, Some(arch)) => return Ok((arch, bytes)),
            (None, None) if is_compressed(&bytes) => compression::plain(&bytes)?,
            (None, None) => break,
        };
    }
    let names: Vec<&str> = Arch::ALL.iter().map(|arch| arch.name()).collect();
    bail!(
        "it is neither a bzImage, an Image nor an ELF vmlinux for {}, nor a package or an archive",
        names.join(" or ")
    )
}

/// The architecture of a kernel's file.
pub fn identify(file: &Path) -> Result<Arch> {
    arch_of(&compression::head(file)?).map_or_else(|| Ok(peel(file)?.0), Ok)
}

/// Which build an image is of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Banner {
    /// As `uname -r` has it.
    pub release: String,
    /// As `uname -v` has it.
    pub build: String,
}

/// Reads `RELEASE (USER@HOST) .. #1 SMP DATE`.
fn banner_in(text: &[u8]) -> Option<Banner> {
    let line = text[..text.len().min(1000)].split(|byte| matches!(byte, 0 | b'\n')).next()?;
    let (release, rest) = std::str::from_utf8(line).ok()?.split_once(" (")?;
    let build = rest.rsplit_once(" #")?.1;
    // The build links an empty banner first, which stays in the image.
    let is_whole = [release, build].iter().all(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    is_whole.then(|| Banner { release: release.into(), build: build.into() })
}

/// The banner of a peeled image. Any other program has none.
pub fn banner(image: &[u8]) -> Option<Banner> {
    const KERNEL_VERSION: usize = 0x20e;
    const START: &[u8] = b"Linux version ";
    if has_at(image, 0x202, b"HdrS") {
        return banner_in(image.get(0x200 + (word_at(image, KERNEL_VERSION)? & 0xffff)..)?);
    }
    memchr::memmem::find_iter(image, START).find_map(|at| banner_in(&image[at + START.len()..]))
}

pub fn is_vmlinux(image: &[u8]) -> bool {
    image.starts_with(ELF)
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
    let is_useless =
        arch.table().vmlinux == Vmlinux::DoesNotStart && is_vmlinux(&compression::head(image)?);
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
    /// After all but gzip, the build appends the uncompressed size.
    const TRAILER: usize = 4;
    let setup_bytes = (usize::from(*bz_image.get(SETUP_SECTS)?) + 1) * 512;
    let start = setup_bytes + word_at(bz_image, PAYLOAD_OFFSET)?;
    let whole = bz_image.get(start..start + word_at(bz_image, PAYLOAD_LENGTH)?)?;
    if whole.starts_with(b"\x1f\x8b") {
        Some(whole)
    } else {
        whole.get(..whole.len().checked_sub(TRAILER)?)
    }
}

/// The kernel in a peeled image, as it is once it has expanded itself. There is none if it uses a
/// compression that only it knows.
pub fn expanded(image: Vec<u8>) -> Option<Vec<u8>> {
    if !has_at(&image, 0x202, b"HdrS") {
        return Some(image);
    }
    compression::plain(payload(&image)?).ok().filter(|vmlinux| is_vmlinux(vmlinux))
}

/// The GNU build ids in an image of any form. A kernel has its own, and those of its vDSOs.
pub fn build_ids(file: &Path) -> Result<Vec<String>> {
    Ok(expanded(peel(file)?.1).map(|kernel| lab_link::build_ids(&kernel)).unwrap_or_default())
}

/// Writes the form of `file` that boots soonest: decompressing takes seconds under emulation.
pub fn write_quickest(file: &Path, target: &Path) -> Result<()> {
    let (arch, image) = peel(file)?;
    if let (Vmlinux::NeedsPvh, Some(vmlinux)) = (arch.table().vmlinux, expanded(image.clone())) {
        fs::write(target, vmlinux)?;
        if is_startable_vmlinux(target) {
            return Ok(());
        }
    }
    fs::write(target, image).with_context(|| format!("cannot write {}", target.display()))
}

#[cfg(test)]
pub mod tests {
    use super::*;
    type Wrapper = fn(&[u8]) -> Vec<u8>;
    use crate::kernel::compression::tests::gzip;
    use proptest::prelude::*;
    use test_case::test_case;

    pub fn arm_image(release: &str, build: u32) -> Vec<u8> {
        let banners = format!(
            "Linux version %s\0Linux version {release} (a@b) (gcc) # SMP \n\0Linux version \
             {release} (a@b) (gcc) #{build} SMP today\n\0"
        );
        [&[0; 0x38][..], b"ARMd", banners.as_bytes()].concat()
    }

    fn zboot(inner: &[u8]) -> Vec<u8> {
        let words = [16, inner.len() as u32].map(u32::to_le_bytes);
        [b"MZ\0\0zimg", words.as_flattened(), inner, b"loader"].concat()
    }

    fn uimage(inner: &[u8]) -> Vec<u8> {
        [UIMAGE, &[0; 60], inner].concat()
    }

    #[test_case(&[]; "plain")]
    #[test_case(&[gzip]; "in gzip")]
    #[test_case(&[gzip, zboot]; "as zboot")]
    #[test_case(&[gzip, uimage, gzip]; "for U-Boot")]
    fn an_arm_image_is_found(wrappers: &[Wrapper]) {
        let (file, image) = (tempfile::NamedTempFile::new().unwrap(), arm_image("7.3.8-x", 2));
        fs::write(&file, wrappers.iter().fold(image.clone(), |inner, wrap| wrap(&inner))).unwrap();
        assert!(may_be_one(&compression::head(file.path()).unwrap()));
        assert_eq!(peel(file.path()).unwrap(), (Arch::Aarch64, image.clone()));
        let wanted = Banner { release: "7.3.8-x".into(), build: "2 SMP today".into() };
        assert_eq!(banner(&image), Some(wanted));
    }

    proptest! {
        #[test]
        fn a_payload_is_found_whole_or_not_at_all(offset in 0..64u32, length in 4..64u32, cut in 0..1200usize) {
            let mut image = vec![0; 1024];
            image[0x1f1] = 1;
            image[0x248..0x250].copy_from_slice([offset.to_le_bytes(), length.to_le_bytes()].as_flattened());
            image.extend((0..offset).map(|_| 0).chain((0..length).map(|_| 7)));
            let whole = vec![7; length as usize - 4];
            prop_assert_eq!(payload(&image[..cut.min(image.len())]), (cut >= image.len()).then_some(&whole[..]));
        }
    }
}
