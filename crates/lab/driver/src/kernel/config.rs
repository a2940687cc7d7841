//! The options without which a kernel cannot be the lab's guest.

use super::{compression, image};
use crate::Arch;
use anyhow::{Result, ensure};
use std::path::Path;

/// An option, what the lab needs it for, and what the console says if it is missing.
const NEEDED: [(&str, &str, &[&str]); 6] = [
    ("CONFIG_BINFMT_ELF", "to run its programs", &["Failed to execute /init (error -8)"]),
    (
        "CONFIG_BLK_DEV_INITRD",
        "for its files, which are in an initramfs",
        &["Unable to mount root fs", "No working init found"],
    ),
    ("CONFIG_PROC_FS", "for /proc", &["mounting proc"]),
    ("CONFIG_SYSFS", "for /sys", &["mounting sysfs"]),
    ("CONFIG_DEVTMPFS", "for /dev", &["mounting devtmpfs"]),
    ("CONFIG_FUTEX", "for its threads", &["futex facility returned an unexpected error"]),
];

fn sentence(option: &str, purpose: &str) -> String {
    format!("the lab needs {option}=y {purpose}")
}

/// Fails if a kernel's configuration lacks one of them.
pub fn check(config: &str, arch: Arch) -> Result<()> {
    let serial = (arch.table().console_option, "for its serial lines");
    let mut missing = Vec::new();
    for (option, purpose) in
        NEEDED.map(|(option, purpose, _)| (option, purpose)).into_iter().chain([serial])
    {
        if !config.lines().any(|line| line.strip_prefix(option) == Some("=y")) {
            missing.push(sentence(option, purpose));
        }
    }
    ensure!(missing.is_empty(), "{}", missing.join("; "));
    Ok(())
}

/// The same for the configuration that `CONFIG_IKCONFIG` has put into an image, if it has.
pub fn check_image(file: &Path) -> Result<()> {
    const START: &[u8] = b"IKCFG_ST\x1f\x8b";
    let (arch, image) = image::peel(file)?;
    let kernel = image::expanded(image).unwrap_or_default();
    let Some(at) = memchr::memmem::find(&kernel, START) else { return Ok(()) };
    check(&String::from_utf8_lossy(&compression::plain(&kernel[at + START.len() - 2..])?), arch)
}

/// Why a kernel never ran the lab's jobs, if its console shows that. `append` is what the user added
/// to its command line.
pub fn cause_in(console: &str, arch: Arch, append: &str) -> Option<String> {
    if console.trim().is_empty() {
        return Some(sentence(arch.table().console_option, "to see why, and CONFIG_PRINTK=y"));
    }
    if console.contains(lab_link::NO_LINK) {
        return Some(format!("it needs a second serial port, {}", arch.table().link));
    }
    // It looked for another init, which the user named.
    if append.split_whitespace().any(|word| word.starts_with("rdinit=")) {
        return None;
    }
    let shown = NEEDED.iter().find(|(.., signs)| signs.iter().any(|sign| console.contains(sign)));
    if shown.is_none() && console.contains("unable to open an initial console") {
        return Some(sentence(arch.table().console_option, "for its serial lines"));
    }
    shown.map(|(option, purpose, _)| sentence(option, purpose))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::compression::tests::gzip;
    use crate::kernel::image::tests::arm_image;
    use test_case::test_case;

    #[test]
    fn an_image_is_held_to_the_configuration_in_it() {
        let lines = NEEDED.map(|(option, ..)| format!("{option}=y\n")).concat();
        let config = lines.replace("CONFIG_DEVTMPFS=y", "CONFIG_DEVTMPFS_MOUNT=y");
        let file = tempfile::NamedTempFile::new().unwrap();
        let parts =
            [arm_image("7.3", 1), b"IKCFG_ST".into(), gzip(config.as_bytes()), b"IKCFG_ED".into()];
        std::fs::write(&file, parts.concat()).unwrap();
        assert_eq!(
            check_image(file.path()).unwrap_err().to_string(),
            "the lab needs CONFIG_DEVTMPFS=y for /dev; the lab needs \
             CONFIG_SERIAL_AMBA_PL011_CONSOLE=y for its serial lines"
        );
    }

    #[test_case("VFS: Unable to mount root fs on unknown-block(0,0)", "" => "CONFIG_BLK_DEV_INITRD=y")]
    #[test_case("Failed to execute /init (error -8)\nNo working init found", "" => "CONFIG_BINFMT_ELF=y")]
    #[test_case("", "" => "CONFIG_SERIAL_8250_CONSOLE=y")]
    #[test_case("check access for rdinit=/init failed\nUnable to mount root fs", "" => "CONFIG_BLK_DEV_INITRD=y")]
    #[test_case("VFS: Unable to mount root fs", "quiet rdinit=/x" => "")]
    #[test_case("Warning: unable to open an initial console.\nAttempted to kill init!", "" => "CONFIG_SERIAL_8250_CONSOLE=y")]
    #[test_case("unable to open an initial console.\nUnable to mount root fs", "" => "CONFIG_BLK_DEV_INITRD=y")]
    #[test_case("BUG: something else", "" => "")]
    fn option_from_the_console(console: &str, append: &str) -> String {
        let cause = cause_in(console, Arch::X86_64, append).unwrap_or_default();
        cause.split(' ').nth(3).unwrap_or_default().into()
    }
}
