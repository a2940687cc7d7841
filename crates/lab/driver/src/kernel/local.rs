//! The kernels that a user has: packages, an unpacked or installed kernel, a build tree, or a bare
//! image.

use super::installed::{self, Installed};
use super::ready::Kernel;
use super::{image, modules, package};
use crate::fetch::{cache, sha256};
use crate::{Arch, Scratch};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What `--kernel` takes for the kernel that this machine is running.
pub const HOST: &str = "host";

/// The cache entry of the kernel in these packages.
fn from_packages(packages: &[PathBuf], label: &str) -> Result<PathBuf> {
    let checksums = packages.iter().map(|package| sha256(package)).collect::<Result<Vec<_>>>()?;
    cache::fetch_once(
        &installed::entry_name("linux-packages", &checksums),
        &format!("unpacking the kernel in {label}"),
        |entry, scratch| {
            let kernel = installed::only_below(&package::unpack(packages, scratch)?)?;
            // Otherwise the new contents would stay in the cache under the name of the old.
            for (package, before) in packages.iter().zip(&checksums) {
                ensure!(
                    sha256(package)? == *before,
                    "{} changed while it was being read",
                    package.display()
                );
            }
            let own = packages
                .iter()
                .find(|file| file.to_string_lossy().contains(&kernel.release))
                .or(packages.first());
            kernel.store(own.and_then(|file| package::version(file)).as_deref(), entry, scratch)
        },
    )
}

/// The cache entry of a kernel whose files are in place.
fn from_installed(kernel: &Installed, label: &str) -> Result<PathBuf> {
    // What is stored must be what the name was made of, so both come from one copy.
    let copy = Scratch::new()?;
    let (image, module_roots) = (copy.keep(&kernel.image, "image")?, vec![copy.path().into()]);
    let mut checksums = vec![sha256(&image)?];
    checksums.extend(kernel.gather_modules(copy.path())?.into_iter().map(|module| module.sha256));
    let kernel = Installed { release: kernel.release.clone(), image, module_roots };
    let name = installed::entry_name("linux-installed", &checksums);
    cache::fetch_once(&name, &format!("unpacking the kernel in {label}"), |entry, scratch| {
        kernel.store(None, entry, scratch)
    })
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
    let (arch, copy) = (image::identify(&images[0])?, Scratch::new()?);
    image::refuse_useless_vmlinux(&images[0], arch)?;
    let image = copy.keep(&images[0], "image")?;
    let (build_ids, mut other_forms) = (image::build_ids(&image, copy.path())?, Vec::new());
    if let [first, other, ..] = images {
        let changed = |file: &Path| fs::metadata(file)?.modified();
        // `make vmlinux` leaves the boot image of the build before.
        if other.ends_with("vmlinux") && changed(other)? > changed(first)? && !build_ids.is_empty()
        {
            let is_stale =
                !image::build_ids(other, copy.path())?.iter().all(|id| build_ids.contains(id));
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
    let (sha256, _copy) = (sha256(&image)?, Some(Arc::new(copy)));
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

fn at(path: &Path) -> Result<Kernel> {
    let path = path.canonicalize()?;
    let (label, argument) = (
        path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        path.display().to_string(),
    );
    let entry = if package::is_package(&path) {
        from_packages(&[path], &label)?
    } else if !path.is_dir() {
        return built(&[path], None, label, argument);
    } else if let images @ [_, ..] = &images_in(&path)[..] {
        return built(images, Some(&path), label, argument);
    } else if !installed::all_below(&path).is_empty() {
        from_installed(&installed::only_below(&path)?, &label)?
    } else {
        let packages = package::in_folder(&path)?;
        ensure!(
            !packages.is_empty(),
            "it has no kernel image and no .deb or .rpm; if it is a Linux tree, build it first"
        );
        from_packages(&packages, &label)?
    };
    installed::load(&entry, &label, &argument)
}

impl Kernel {
    /// A user's own kernel: an image, a build tree, a `.deb` or `.rpm`, a folder of those, or an
    /// unpacked package.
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

    /// The kernel that this machine is running, from its installed files.
    pub fn of_host() -> Result<Self> {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease")
            .context("cannot tell the running kernel's release")?;
        Self::installed_below(Path::new("/"), release.trim())
    }

    fn installed_below(root: &Path, release: &str) -> Result<Self> {
        let kernel = installed::all_below(root).remove(release).with_context(|| {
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
        fs::write(root.path().join("boot/vmlinuz-6.1"), "").unwrap();
        let error = Kernel::installed_below(root.path(), "6.2").unwrap_err();
        assert!(error.to_string().starts_with("the running kernel, 6.2, has no image"), "{error}");
    }
}
