//! Builds a kernel in a copy of its source, so that the original is never written to.

use crate::port::Port;
use anyhow::{Context, Result, ensure};
use checkout::workspace;
use indicatif::ProgressBar;
use lab::command::{output, tail, works};
use lab::{Kernel, Usage};
use nix::fcntl::{Flock, FlockArg};
use os::process;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use walkdir::WalkDir;

/// A kernel's configuration. Each has all of the one before it, and a file of its own in
/// `fixtures/kernel`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Config {
    /// Little more than perf and the drivers.
    Small,
    /// With tracing, probes, BPF, the watchdog and KVM.
    #[default]
    Full,
    /// With KASAN and lockdep too.
    Debug,
}

impl Config {
    /// Every configuration, the smallest first.
    pub const ALL: [Self; 3] = [Self::Small, Self::Full, Self::Debug];

    /// The word on command lines.
    pub fn name(self) -> &'static str {
        match self {
            Self::Small => "small",
            Self::Full => "full",
            Self::Debug => "debug",
        }
    }

    /// The architecture's own fragment comes last, and so has the last word.
    fn fragments(self, port: &Port) -> Vec<PathBuf> {
        let names = Self::ALL[..=self as usize]
            .iter()
            .map(|config| config.name())
            .chain([port.arch.name()]);
        names.map(|name| workspace().join(format!("fixtures/kernel/{name}.config"))).collect()
    }
}

/// Fails unless the programs that a build needs are installed.
fn check_tools(port: &Port) -> Result<()> {
    let compiler = port.arch.gnu_triplet().map_or("gcc".into(), |triplet| format!("gcc-{triplet}"));
    let own_packages =
        ["make", "gcc", "flex", "bison", "bc", "rsync"].map(|tool| (tool.to_owned(), tool));
    for (tool, package) in
        own_packages.into_iter().chain(["gcc", "gcov"].map(|tool| (port.tool(tool), &*compiler)))
    {
        let is_installed = works(Command::new(&tool).arg("--version"));
        ensure!(
            is_installed,
            Usage(format!("building a kernel needs {tool}: install the package {package}"))
        );
    }
    Ok(())
}

/// What a build in the user's own tree has left there.
const PRODUCTS: [&str; 14] = [
    "/arch/*/boot/Image*",
    "/.git",
    "/.config*",
    "/vmlinux*",
    "/include/config",
    "/include/generated",
    "/arch/*/include/generated",
    "*.[oa]",
    "*.ko",
    "*.mod",
    "*.mod.c",
    ".*.cmd",
    "*.gcno",
    "vmlinux.lds",
];

/// New texts for some of the kernel's files, by their paths in the tree.
pub type Edits = BTreeMap<String, String>;

/// The folder in the cache in which one tree is built with one configuration.
pub struct Build {
    original: PathBuf,
    folder: PathBuf,
    pub port: &'static Port,
    _lock: Flock<File>,
}

impl Build {
    /// Waits for any other run that uses the folder, brings the copy up to date, and configures it.
    pub fn open(original: &Path, name: &str, config: Config, port: &'static Port) -> Result<Self> {
        check_tools(port)?;
        let foreign =
            port.arch.gnu_triplet().map_or(String::new(), |_| format!("-{}", port.arch.name()));
        let folder =
            lab::fetch::cache::root()?.join(format!("build-{name}-{}{foreign}", config.name()));
        fs::create_dir_all(folder.join("edited"))?;
        lab::fetch::bound::hold(&folder)?;
        let lock = Flock::lock(File::create(folder.join("lock"))?, FlockArg::LockExclusiveNonblock)
            .or_else(|(file, _)| {
                report::note!("lab: waiting for another run that uses {}", folder.display());
                Flock::lock(file, FlockArg::LockExclusive).map_err(|(_, errno)| errno)
            })?;
        let build = Self { original: original.into(), folder, port, _lock: lock };
        build.copy_source()?;
        build.configure(config)?;
        Ok(build)
    }

    /// The copy of the source.
    pub fn source(&self) -> PathBuf {
        self.folder.join("source")
    }

    /// Where the compiler's output is.
    pub fn objects(&self) -> PathBuf {
        self.folder.join("objects")
    }

    /// The path within the tree of a file that the compiler names.
    pub fn within_tree<'a>(&self, path: &'a str) -> &'a str {
        path.rsplit_once("/source/").map_or(path, |(_, within)| within)
    }

    /// The copy has hard links where it can, so a file in it is replaced but never changed.
    fn copy_source(&self) -> Result<()> {
        let mut rsync = Command::new("rsync");
        rsync
            .args(["--archive", "--delete"])
            .args(PRODUCTS.map(|pattern| format!("--exclude={pattern}")));
        rsync.arg("--link-dest").arg(&self.original).arg(self.original.join("")).arg(self.source());
        output(&mut rsync).map(drop)
    }

    fn make(&self) -> Command {
        let mut make = Command::new("make");
        make.current_dir(self.source())
            .arg(format!("O={}", self.objects().display()))
            .env("LC_ALL", "C");
        make.env("ARCH", self.port.kernel_arch).env("CROSS_COMPILE", self.port.tool(""));
        make
    }

    fn configure(&self, config: Config) -> Result<()> {
        let mut wanted = fs::read_to_string(self.original.join("Makefile"))?;
        for fragment in config.fragments(self.port) {
            wanted += &fs::read_to_string(fragment)?;
        }
        let stamp = self.folder.join("configured");
        if fs::read_to_string(&stamp).is_ok_and(|known| known == wanted) {
            return Ok(());
        }
        output(self.make().arg("tinyconfig"))?;
        let mut merge = Command::new("scripts/kconfig/merge_config.sh");
        merge
            .current_dir(self.source())
            .args(["-m", "-O"])
            .arg(self.objects())
            .arg(self.objects().join(".config"));
        output(merge.args(config.fragments(self.port)))?;
        output(self.make().arg("olddefconfig"))?;
        Ok(fs::write(stamp, wanted)?)
    }

    /// Make goes by times. A file that has ever been edited is therefore kept in `edited`, where
    /// its time is that of its last change, be it an edit or the return to the original.
    fn apply(&self, edits: &Edits) -> Result<()> {
        let edited = self.folder.join("edited");
        let mut texts = edits.clone();
        for file in
            WalkDir::new(&edited).into_iter().flatten().filter(|file| file.file_type().is_file())
        {
            let path = file.path().strip_prefix(&edited)?;
            if let Ok(original) = fs::read_to_string(self.original.join(path)) {
                texts.entry(path.to_string_lossy().into_owned()).or_insert(original);
            }
        }
        for (path, text) in texts {
            let (kept, in_tree) = (edited.join(&path), self.source().join(&path));
            if fs::read_to_string(&kept).ok().as_ref() != Some(&text) {
                fs::create_dir_all(kept.parent().unwrap_or(&edited))?;
                fs::write(&kept, text)?;
            }
            let _ = fs::remove_file(&in_tree);
            fs::hard_link(kept, in_tree)?;
        }
        Ok(())
    }

    /// Builds with these edits, and with gcov in the folders and files `profiled`. The inner error
    /// is what the compiler said.
    pub fn try_compile(
        &self,
        edits: &Edits,
        profiled: &[String],
    ) -> Result<Result<Kernel, String>> {
        self.apply(edits)?;
        let (log, mut make) = (self.folder.join("errors"), self.make());
        // Kbuild looks this variable up for each file, with `obj` set to its Makefile's folder and
        // `*` to the rest of its name.
        make.arg(format!(
            "GCOV_PROFILE=$(if $(filter {},$(obj) $(obj)/$*.c),y)",
            profiled.join(" ")
        ));
        make.arg(format!("--jobs={}", std::thread::available_parallelism()?)).args([
            "--keep-going",
            self.port.image,
            "modules",
        ]);
        report::note!("lab: building the kernel in {}", self.folder.display());
        let mut child = process::die_with_parent(
            make.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log)?),
        )
        .spawn()?;
        let bar = ProgressBar::new_spinner();
        for line in BufReader::new(child.stdout.take().context("make has no output")?).lines() {
            bar.set_message(line?);
        }
        bar.finish_and_clear();
        let is_built = child.wait()?.success();
        lab::fetch::bound::trim(&lab::fetch::cache::root()?, lab::fetch::bound::limit()?)?;
        match is_built {
            true => Kernel::at(&self.objects()).map(Ok),
            false => Ok(Err(String::from_utf8_lossy(&fs::read(log)?).into_owned())),
        }
    }
}

/// What the compiler said of a build that cannot be mended.
#[derive(Debug, thiserror::Error)]
#[error("the kernel does not build; it also needs the headers of libelf-dev\n{0}")]
pub struct DoesNotBuild(pub String);

/// The error for that.
pub fn failure(complaints: &str) -> anyhow::Error {
    DoesNotBuild(tail(complaints, 20)).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::port::X86_64;

    #[test]
    fn a_configuration_has_the_fragments_of_the_smaller_ones() {
        let fragments = Config::Full.fragments(&X86_64);
        let names: Vec<_> = fragments.iter().map(|file| file.file_stem().unwrap()).collect();
        assert_eq!(names, ["small", "full", "x86_64"]);
        assert!(
            Config::Debug
                .fragments(Port::of(lab::Arch::Aarch64).unwrap())
                .iter()
                .all(|file| file.is_file())
        );
    }

    #[test]
    fn an_edit_never_reaches_the_original_and_is_undone_by_the_next_build() {
        let root = tempfile::tempdir().unwrap();
        let (original, folder) = (root.path().join("tree"), root.path().join("build"));
        [&original, &folder.join("source")]
            .into_iter()
            .for_each(|path| fs::create_dir_all(path).unwrap());
        fs::write(original.join("a.c"), "right").unwrap();
        fs::hard_link(original.join("a.c"), folder.join("source/a.c")).unwrap();
        let lock = Flock::lock(tempfile::tempfile().unwrap(), FlockArg::LockExclusive).unwrap();
        let build = Build { original, folder, port: &X86_64, _lock: lock };
        let texts = || {
            [&build.original, &build.source()]
                .map(|tree| fs::read_to_string(tree.join("a.c")).unwrap())
        };
        build.apply(&[("a.c".into(), "wrong".into())].into()).unwrap();
        assert_eq!(texts(), ["right", "wrong"]);
        build.apply(&Edits::new()).unwrap();
        assert_eq!(texts(), ["right", "right"]);
    }
}
