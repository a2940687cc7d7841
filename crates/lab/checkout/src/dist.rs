//! `cargo xtask dist`: the tarballs and Debian packages of a release, in `target/dist`.

use crate::Checkout;
use crate::workspace::{cargo, workspace};
use anyhow::{Context, Result};
use lab::Arch;
use lab::Supply;
use lab::command::output;
use lab::installed::Installed;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const RUNNER: &str = "pmucheck";
const LAB: &str = "pmucheck-lab";
const ZSH: &str = "share/zsh/site-functions";

/// What goes into a tarball or a `.deb`.
struct Package<'a> {
    name: &'static str,
    arch: Arch,
    /// The template of Debian's control file, in `packaging/deb`.
    control: &'static str,
    /// A build of the program that this machine can start, to print the man page and completions.
    generator: &'a Path,
    /// Puts the programs under a prefix.
    install_programs: &'a dyn Fn(&Path) -> Result<()>,
}

impl Package<'_> {
    fn man_page(&self) -> String {
        format!("share/man/man1/{}.1", self.name)
    }

    fn docs(&self) -> String {
        format!("share/doc/{}", self.name)
    }

    /// Lays out `bin` and `share` under `prefix`.
    fn install(&self, prefix: &Path) -> Result<()> {
        let name = self.name;
        (self.install_programs)(prefix)?;
        for (artifact, file) in [
            ("man", self.man_page()),
            ("bash", format!("share/bash-completion/completions/{name}")),
            ("zsh", format!("{ZSH}/_{name}")),
            ("fish", format!("share/fish/vendor_completions.d/{name}.fish")),
        ] {
            write(
                &prefix.join(file),
                output(Command::new(self.generator).args(["generate", artifact]))?,
            )?;
        }
        // The pages link to each other, so they all go in.
        for file in git(&["ls-files", "LICENSE-*", "packaging/deb/copyright", "docs"])?
            .lines()
            .map(Path::new)
        {
            let contents = fs::read(workspace().join(file))
                .with_context(|| format!("cannot read {}", file.display()))?;
            write(&prefix.join(self.docs()).join(file.file_name().unwrap_or_default()), contents)?;
        }
        Ok(())
    }
}

/// What the packages of all architectures have in common.
struct Release {
    /// Where files are put together, so that a failure leaves no half-made package.
    stage: PathBuf,
    out: PathBuf,
    /// The last commit's time, which every packed file gets so that packing is repeatable.
    epoch: String,
}

fn git(arguments: &[&str]) -> Result<String> {
    let printed = output(Command::new("git").current_dir(workspace()).args(arguments));
    Ok(printed.context("packages are made from a git checkout")?.trim_end().to_owned())
}

fn write(file: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    file.parent().map(fs::create_dir_all).transpose()?;
    fs::write(file, contents).with_context(|| format!("cannot write {}", file.display()))
}

/// Runs a tool in `directory`.
fn tool(directory: &Path, name: &str, arguments: &[&str]) -> Result<String> {
    output(Command::new(name).current_dir(directory).args(arguments))
}

/// Gives a tree the modes of an installation, whatever the umask was.
fn normalise_modes(tree: &Path) -> Result<()> {
    tool(tree, "chmod", &["-R", "u=rwX,go=rX", "."]).map(drop)
}

impl Release {
    fn publish(&self, name: &str) -> Result<()> {
        fs::rename(self.stage.join(name), self.out.join(name))?;
        Ok(report::file::print(&format!("{}\n", self.out.join(name).display()))?)
    }

    /// Packs the staged directory `name`.
    fn pack(&self, name: &str) -> Result<()> {
        let (file, mtime) = (format!("{name}.tar.gz"), format!("--mtime=@{}", self.epoch));
        normalise_modes(&self.stage.join(name))?;
        tool(
            &self.stage,
            "tar",
            &["--sort=name", "--owner=root:0", "--group=root:0", &mtime, "-czf", &file, name],
        )?;
        self.publish(&file)
    }

    fn tarball(&self, package: &Package) -> Result<()> {
        let name = format!("{}-{VERSION}-{}", package.name, package.arch.name());
        package.install(&self.stage.join(&name))?;
        self.pack(&name)
    }

    fn deb(&self, package: &Package) -> Result<()> {
        let Package { name, arch, .. } = package;
        let file = format!("{name}_{VERSION}_{}.deb", arch.debian());
        let root = self.stage.join(format!("{name}-{}", arch.debian()));
        let (usr, docs) = (root.join("usr"), package.docs());
        package.install(&usr)?;
        // Debian's policy differs from the tarball's layout in these.
        fs::rename(usr.join(ZSH), usr.join("share/zsh/vendor-completions"))?;
        fs::remove_file(usr.join(&docs).join("LICENSE-APACHE"))?;
        let (changelog, signature) =
            (format!("{docs}/changelog"), git(&["log", "-1", "--format=%cn <%ce>  %cD"])?);
        let entry = format!(
            "{name} ({VERSION}) unstable; urgency=medium\n\n  * Upstream build.\n\n -- \
             {signature}\n"
        );
        write(&usr.join(&changelog), entry)?;
        tool(&usr, "gzip", &["-9n", &package.man_page(), &changelog])?;
        let kibibytes = tool(&usr, "du", &["--summarize", "--apparent-size", "--block-size=1K"])?;
        let control = fs::read_to_string(workspace().join("packaging/deb").join(package.control))?
            .replace("@VERSION@", VERSION)
            .replace("@ARCHITECTURE@", arch.debian())
            .replace("@MAINTAINER@", &git(&["log", "-1", "--format=%cn <%ce>"])?)
            .replace("@INSTALLED_SIZE@", kibibytes.split('\t').next().unwrap_or_default());
        write(&root.join("DEBIAN/control"), control)?;
        normalise_modes(&root)?;
        let mut build = Command::new("dpkg-deb");
        build.args(["--root-owner-group", "-Zxz", "--build"]).arg(root).arg(self.stage.join(&file));
        output(build.env("SOURCE_DATE_EPOCH", &self.epoch))?;
        self.publish(&file)
    }

    /// The last commit with every crate that it needs, for a build with no network.
    fn source(&self) -> Result<()> {
        let name = format!("pmucheck-{VERSION}-source");
        let (tree, archive) = (self.stage.join(&name), self.stage.join("commit.tar"));
        git(&[
            "archive",
            &format!("--prefix={name}/"),
            &format!("--output={}", archive.display()),
            "HEAD",
        ])?;
        tool(&self.stage, "tar", &["-xf", "commit.tar"])?;
        let use_vendored =
            output(cargo().current_dir(&tree).args(["vendor", "--locked", "vendor"]))?;
        let config = tree.join(".cargo/config.toml");
        write(&config, fs::read_to_string(&config)? + "\n" + &use_vendored)?;
        self.pack(&name)
    }
}

/// Makes a tarball and a `.deb` of the runner for each architecture and of the lab, and the source
/// tarball.
pub fn dist() -> Result<()> {
    let out = workspace().join("target/dist");
    fs::create_dir_all(&out)?;
    let stage = tempfile::tempdir_in(&out)?;
    if !git(&["status", "--porcelain"])?.is_empty() {
        report::note!(
            "dist: uncommitted changes will be in the programs, but not in the source tarball"
        );
    }
    let epoch = git(&["log", "-1", "--format=%ct"])?;
    let release = Release { stage: stage.path().into(), out, epoch };
    let publish = |package: Package| release.tarball(&package).and_then(|()| release.deb(&package));
    let host_runner = Checkout::Release.runner(Arch::HOST)?;
    for arch in Arch::ALL.iter().copied() {
        let install_programs = &|prefix: &Path| {
            fs::create_dir_all(prefix.join("bin"))?;
            Ok(fs::copy(Checkout::Release.runner(arch)?, prefix.join("bin").join(RUNNER))
                .map(drop)?)
        };
        publish(Package {
            name: RUNNER,
            arch,
            control: "control",
            generator: &host_runner,
            install_programs,
        })?;
    }
    let lab = Checkout::Release.lab()?;
    let install_programs =
        &|prefix: &Path| Installed::create(prefix, &lab, &Checkout::Release, Arch::ALL);
    publish(Package {
        name: LAB,
        arch: Arch::HOST,
        control: "control-lab",
        generator: &lab,
        install_programs,
    })?;
    release.source()
}
