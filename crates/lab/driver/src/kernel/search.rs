//! Finds a kernel among files by what they are, and not by their names.

use super::archive::{self, Tree};
use super::compression::head;
use super::image::{self, Banner};
use super::installed::Installed;
use super::modules;
use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What some folders hold.
#[derive(Debug, Default)]
pub struct Contents {
    /// The forms of each build, each with whether it is a vmlinux.
    images: BTreeMap<Banner, Vec<(bool, PathBuf)>>,
    modules: Vec<PathBuf>,
    pub archives: Vec<PathBuf>,
}

impl Contents {
    pub fn of(roots: &[&Path]) -> Self {
        let mut contents = Self::default();
        for found in roots.iter().flat_map(|root| modules::walk(root)).flatten() {
            let file = found.into_path();
            if modules::is_module(&file) {
                contents.modules.push(file);
            } else if !file.is_file() {
                continue;
            } else if archive::is_archive(&file) {
                contents.archives.extend(Some(file).filter(|it| !archive::is_not_needed(it)));
            } else if head(&file).is_ok_and(|head| image::may_be_one(&head)) {
                let Ok((_, image)) = image::peel(&file) else { continue };
                if let Some(banner) = image::banner(&image) {
                    let forms = contents.images.entry(banner).or_default();
                    forms.push((image::is_vmlinux(&image), file));
                }
            }
        }
        contents
    }

    /// Whether the archives may have what the loose files lack.
    pub fn needs_its_archives(&self) -> bool {
        !self.archives.is_empty() && (self.images.is_empty() || self.modules.is_empty())
    }

    /// Its images and modules.
    pub fn loose_files(&self) -> Vec<PathBuf> {
        let images = self.images.values().flatten().map(|(_, file)| file);
        images.chain(&self.modules).cloned().collect()
    }

    fn installed(&self, banner: &Banner) -> Result<Installed> {
        // A vmlinux beside a boot image is for debuggers.
        let forms = self.images.get(banner).into_iter().flatten();
        let (_, image) = forms.min().context("it has no kernel image")?;
        let modules = modules::of_release(&self.modules, &banner.release);
        Ok(Installed { release: banner.release.clone(), image: image.clone(), modules })
    }

    fn only_of(&self, banners: &[&Banner]) -> Result<Installed> {
        let name = |banner: &&Banner| {
            let file = self.installed(banner).map(|it| it.image).unwrap_or_default();
            format!(
                "{} in {}",
                banner.release,
                file.file_name().unwrap_or_default().to_string_lossy()
            )
        };
        match banners {
            [only] => self.installed(only),
            [] => bail!(
                "it has no kernel image; if it is a Linux tree, build it first, and if the image \
                 and the modules have a package each, name a folder with both"
            ),
            several => bail!(
                "it has several kernels, and the lab needs one: {}",
                Vec::from_iter(several.iter().map(name)).join(", ")
            ),
        }
    }

    /// The one kernel.
    pub fn kernel(&self) -> Result<Installed> {
        let kernel = self.only_of(&Vec::from_iter(self.images.keys()))?;
        if let (true, Some(module)) = (kernel.modules.is_empty(), self.modules.first()) {
            let other = modules::release_of(module).unwrap_or("another kernel".into());
            bail!("its image is of {}, but its modules are for {other}", kernel.release);
        }
        Ok(kernel)
    }

    /// The kernel of this release, among others.
    pub fn kernel_of(&self, release: &str) -> Result<Installed> {
        self.only_of(&Vec::from_iter(self.images.keys().filter(|it| it.release == release)))
    }
}

/// The one kernel in some archives and a folder beside them. Also gives the version of its `.deb`.
pub fn kernel_in(
    archives: &[PathBuf],
    folder: Option<&Path>,
    scratch: &Path,
) -> Result<(Installed, Option<String>)> {
    /// A CI system's zip may hold a tarball of packages.
    const MOST_LAYERS: usize = 3;
    let (mut tree, mut to_unpack) = (Tree::new(scratch.join("tree"))?, archives.to_vec());
    let (mut contents, mut unpacked) = (Contents::default(), Vec::new());
    for _ in 0..MOST_LAYERS {
        for archive in to_unpack.drain(..) {
            tree.unpack(&archive)?;
            unpacked.push(archive);
        }
        contents = Contents::of(&Vec::from_iter(folder.into_iter().chain([tree.root()])));
        contents.archives.retain(|archive| !unpacked.contains(archive));
        if !contents.needs_its_archives() {
            break;
        }
        to_unpack.append(&mut contents.archives);
    }
    let kernel = contents.kernel()?;
    let own = tree.versions.iter().find(|[package, _]| package.contains(&kernel.release));
    let version = own.or(tree.versions.first()).map(|[_, version]| version.clone());
    Ok((kernel, version))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::compression::tests::gzip;
    use crate::kernel::image::tests::arm_image;
    use std::fs;
    use test_case::test_case;

    fn tarball(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, contents) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            archive.append_data(&mut header, name, &contents[..]).unwrap();
        }
        gzip(&archive.into_inner().unwrap())
    }

    fn image() -> Vec<u8> {
        arm_image("7.3", 1)
    }

    fn modules() -> Vec<u8> {
        tarball(&[("lib/modules/7.3/msr.ko", vec![])])
    }

    #[test_case(&[("boot/vmlinuz-lts", image()), ("lib/modules/7.3/msr.ko.gz", vec![])] => "vmlinuz-lts msr"; "named by its flavour")]
    #[test_case(&[("usr/lib/modules/7.3/Image", image()), ("boot/Image-7.3", gzip(&image()))] => "Image-7.3"; "two forms of one build")]
    #[test_case(&[("Image.gz", gzip(&image())), ("modules.tar.xz", modules()), ("headers.tar.xz", tarball(&[("Image", arm_image("6.1", 1))]))] => "Image.gz msr"; "as tuxmake leaves it")]
    #[test_case(&[("artifact", tarball(&[("kernel", image()), ("m", modules())]))] => "kernel msr"; "an archive in an archive")]
    #[test_case(&[("k", image()), ("lib/modules/7.3/msr.ko", vec![]), ("lib/modules/6.1/kvm.ko", vec![])] => "k msr"; "an older kernel has left modules")]
    #[test_case(&[("k", image()), ("lib/modules/6.1/kvm.ko", vec![])] => "its image is of 7.3, but its modules are for another kernel"; "wrong modules")]
    #[test_case(&[("lib/modules/7.3/msr.ko", vec![])] => with |error: String| assert!(error.contains("no kernel image")); "modules alone")]
    #[test_case(&[("a", image()), ("b", arm_image("6.1", 1))] => with |error: String| assert!(error.ends_with("6.1 in b, 7.3 in a")); "two releases")]
    #[test_case(&[("vmlinuz", arm_image("7.3", 2)), ("vmlinuz.old", image())] => with |error: String| assert!(error.ends_with("7.3 in vmlinuz.old, 7.3 in vmlinuz")); "two builds")]
    fn layout(files: &[(&str, Vec<u8>)]) -> String {
        let [folder, scratch] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        for (name, contents) in files {
            let file = folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, contents).unwrap();
        }
        match kernel_in(&[], Some(folder.path()), scratch.path()) {
            Ok((kernel, _)) => {
                let image = kernel.image.file_name().unwrap().to_string_lossy().into_owned();
                Vec::from_iter([image].into_iter().chain(kernel.modules.into_keys())).join(" ")
            }
            Err(error) => error.to_string(),
        }
    }
}
