//! The kernels that a user has: archives, a folder, a build tree, or a bare image.

use super::installed::{self, Installed};
use super::ready::Kernel;
use super::search::{self, Contents};
use super::{archive, config, image, modules};
use crate::command::output;
use crate::fetch::{cache, sha256};
use crate::{Arch, Scratch};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

/// What `--kernel` takes for the kernel that this machine is running.
pub const HOST: &str = "host";

/// The cache entry of the kernel in these archives, and in the `loose` files of a folder.
fn from_archives(
    archives: &[PathBuf],
    loose: Option<(&Path, Vec<PathBuf>)>,
    label: &str,
) -> Result<PathBuf> {
    let (folder, loose) = loose.unzip();
    let files = [archives, &loose.unwrap_or_default()].concat();
    let checksums = files.iter().map(|file| sha256(file)).collect::<Result<Vec<_>>>()?;
    cache::fetch_once(
        &installed::entry_name("linux-packages", &checksums),
        &format!("unpacking the kernel in {label}"),
        |entry, scratch| {
            let (kernel, version) = search::kernel_in(archives, folder, scratch)?;
            kernel.store(version.as_deref(), entry)?;
            // Otherwise the new contents would stay in the cache under the name of the old.
            for (file, before) in files.iter().zip(&checksums) {
                ensure!(
                    sha256(file)? == *before,
                    "{} changed while it was being read",
                    file.display()
                );
            }
            Ok(())
        },
    )
}

/// The cache entry of a kernel whose files are in place.
fn from_installed(kernel: &Installed, label: &str) -> Result<PathBuf> {
    // What is stored must be what the name was made of, so both come from one copy.
    let copy = Scratch::new()?;
    let (image, copied) = (copy.keep(&kernel.image, "image")?, kernel.gather_modules(copy.path())?);
    let mut checksums = vec![sha256(&image)?];
    checksums.extend(copied.iter().map(|module| module.sha256.clone()));
    let modules = copied.into_iter().map(|module| (module.name, module.file)).collect();
    let kernel = Installed { release: kernel.release.clone(), image, modules };
    let name = installed::entry_name("linux-installed", &checksums);
    cache::fetch_once(&name, &format!("unpacking the kernel in {label}"), |entry, _| {
        kernel.store(None, entry)
    })
}

fn from_folder(folder: &Path, label: &str) -> Result<PathBuf> {
    ensure!(!folder.join("Kbuild").is_file(), "it has no kernel image: build it first");
    let contents = Contents::of(&[folder]);
    if contents.needs_its_archives() {
        return from_archives(&contents.archives, Some((folder, contents.loose_files())), label);
    }
    from_installed(&contents.kernel()?, label)
}

/// The images that a build has left in a tree, with the one to boot first.
///
/// A vmlinux that QEMU can start saves the time that decompression takes.
fn images_in(tree: &Path) -> Vec<PathBuf> {
    let mut images: Vec<PathBuf> =
        Arch::ALL.iter().filter_map(|arch| Some(tree.join(arch.table().image_in_tree?))).collect();
    let vmlinux = tree.join("vmlinux");
    images.insert(if image::is_startable_vmlinux(&vmlinux) { 0 } else { images.len() }, vmlinux);
    images.retain(|image| image.is_file());
    images
}

/// A kernel that changes with every build, so that the cache would only fill up with it. The run
/// has a copy instead.
fn built(
    images: &[PathBuf],
    tree: Option<&Path>,
    label: String,
    argument: String,
) -> Result<Kernel> {
    let copy = Scratch::new()?;
    let (shipped, image) = (copy.keep(&images[0], "shipped")?, copy.path().join("image"));
    let (arch, peeled) = image::peel(&shipped)?;
    fs::write(&image, peeled)?;
    image::refuse_useless_vmlinux(&image, arch)?;
    match tree.map(|tree| fs::read_to_string(tree.join(".config"))) {
        Some(Ok(text)) => config::check(&text, arch)?,
        _ => config::check_image(&image)?,
    }
    let (build_ids, mut other_forms) = (image::build_ids(&image)?, vec![sha256(&image)?]);
    if let [first, other, ..] = images {
        let changed = |file: &Path| fs::metadata(file)?.modified();
        // `make vmlinux` leaves the boot image of the build before.
        if other.ends_with("vmlinux") && changed(other)? > changed(first)? && !build_ids.is_empty()
        {
            let is_stale = !image::build_ids(other)?.iter().all(|id| build_ids.contains(id));
            ensure!(
                !is_stale,
                "{} is from an earlier build than its vmlinux: run make",
                first.display()
            );
        }
        if other.ends_with("vmlinux") || changed(other)? >= changed(first)? {
            other_forms.push(sha256(other)?);
        }
    }
    let available = tree.map(modules::built_in_tree).unwrap_or_default();
    let modules = modules::gather(&available, &crate::machine::modules_for(arch), copy.path())?;
    let (sha256, _copy) = (sha256(&shipped)?, Some(Arc::new(copy)));
    Ok(Kernel {
        arch,
        label,
        argument,
        is_baseline: false,
        image,
        modules,
        package: None,
        sha256,
        other_forms,
        build_ids,
        _copy,
    })
}

/// A folder of results may have a vmlinux too, but its modules are not where a build leaves them.
fn is_build_tree(folder: &Path) -> bool {
    ["modules.order", "Makefile", "arch"].iter().any(|name| folder.join(name).exists())
}

fn at(path: &Path) -> Result<Kernel> {
    let path = path.canonicalize()?;
    let (label, argument) = (
        path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        path.display().to_string(),
    );
    let entry = if !path.is_dir() && archive::is_archive(&path) {
        from_archives(&[path], None, &label)?
    } else if !path.is_dir() {
        return built(&[path], None, label, argument);
    } else if let (images @ [_, ..], true) = (&images_in(&path)[..], is_build_tree(&path)) {
        return built(images, Some(&path), label, argument);
    } else {
        from_folder(&path, &label)?
    };
    installed::load(&entry, &label, &argument)
}

impl Kernel {
    /// A user's own kernel: an image, a build tree, a package or an archive, or a folder with any
    /// of those.
    pub fn at(path: &Path) -> Result<Self> {
        at(path).map_err(|error| {
            let is_of_the_disk = |cause: &(dyn std::error::Error + 'static)| {
                cause
                    .downcast_ref::<std::io::Error>()
                    .is_some_and(|error| error.kind() == std::io::ErrorKind::StorageFull)
            };
            if error.is::<cache::Unwritable>() || error.chain().any(is_of_the_disk) {
                return error;
            }
            error.context(format!("{} is no kernel that the lab can boot", path.display()))
        })
    }

    /// The kernel in an image or an archive that a web server has.
    pub fn from_url(url: &str) -> Result<Self> {
        let scratch = Scratch::new()?;
        let path = url.split(['?', '#']).next().unwrap_or_default();
        let name = Path::new(path).file_name().unwrap_or("kernel".as_ref());
        let (file, mut curl) = (scratch.path().join(name), Command::new("curl"));
        report::note!("lab: fetching {path}");
        curl.args(["--fail", "--silent", "--show-error", "--location", "--globoff"]);
        curl.args(["--proto", "=http,https", "--max-filesize", "4G", "--speed-time", "60"]);
        output(
            curl.arg("--output").arg(&file).args(["--url", url]).stdin(std::process::Stdio::null()),
        )
        .map_err(|error| {
            anyhow::anyhow!("cannot fetch {path}: {}", format!("{error:#}").replace(url, path))
        })?;
        // A query may hold a token, which must not get into reports.
        Ok(Self { argument: path.into(), ..Self::at(&file)? })
    }

    /// The kernel that this machine is running, from its installed files.
    pub fn of_host() -> Result<Self> {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease")
            .context("cannot tell the running kernel's release")?;
        Self::installed_below(Path::new("/"), release.trim())
    }

    fn installed_below(root: &Path, release: &str) -> Result<Self> {
        let places = [
            "boot".into(),
            "efi".into(),
            format!("lib/modules/{release}"),
            format!("usr/lib/modules/{release}"),
        ]
        .map(|place: String| root.join(place));
        let kernel = Contents::of(&places.each_ref().map(PathBuf::as_path))
            .kernel_of(release)
            .with_context(|| {
                format!(
                    "the running kernel, {release}, has no image in /boot or /lib/modules; name a \
                     kernel's file instead"
                )
            })?;
        let entry = from_installed(&kernel, &kernel.image.display().to_string());
        installed::load(&entry.context("cannot use the running kernel")?, HOST, HOST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_installed_kernel_is_not_taken_for_the_running_one() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("boot")).unwrap();
        fs::write(root.path().join("boot/vmlinuz"), image::tests::arm_image("6.1", 1)).unwrap();
        let error = Kernel::installed_below(root.path(), "6.2").unwrap_err();
        assert!(error.to_string().starts_with("the running kernel, 6.2, has no image"), "{error}");
    }
}
