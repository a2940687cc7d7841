//! Downloads Debian's packages with apt's state kept private. Nothing is installed, and signatures
//! are checked.

use crate::command::{output, works};
use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Read after the host's own configuration, whose proxies still apply but whose hooks must not run.
const OVERRIDES: &str = r#"
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
#clear APT::Default-Release;
APT::Update::Error-Mode "any";
APT::Get::AllowUnauthenticated "false";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::AllowInsecureRepositories "false";
Acquire::Retries "3";
Acquire::http::Timeout "30";
Debug::NoLocking "true";
"#;

fn mirror() -> Result<String> {
    if let Ok(mirror) = env::var("PMUCHECK_MIRROR") {
        return Ok(mirror);
    }
    let sources = |filter| {
        output(Command::new("apt-get").args(["indextargets", "--format", "$(REPO_URI)", filter]))
            .unwrap_or_default()
    };
    let labelled = sources("Label: Debian").lines().next().map(String::from);
    // Labels are known only once the host has run `apt-get update`.
    let by_path = || {
        sources("--no-release-info").lines().find(|uri| uri.ends_with("/debian/")).map(String::from)
    };
    labelled
        .or_else(by_path)
        .context("this machine's apt sources name no Debian mirror; set PMUCHECK_MIRROR to one")
}

/// The package lists of some suites, for one architecture.
pub struct Apt<'a> {
    state: &'a Path,
    architecture: &'a str,
}

impl<'a> Apt<'a> {
    /// Fetches the lists into `state`, an empty directory.
    pub fn update(state: &'a Path, architecture: &'a str, suites: &[&str]) -> Result<Self> {
        ensure!(
            works(Command::new("apt-get").arg("--version")),
            "the lab downloads with Debian's apt-get, which is not installed. Use \
             packaging/Containerfile, or bring your own: a kernel with --kernel FILE, and QEMU \
             11.1 on the PATH or in PMUCHECK_QEMU"
        );
        let keyring = env::var_os("PMUCHECK_KEYRING").map_or(DEBIAN_KEYRING.into(), PathBuf::from);
        let keyring = keyring.canonicalize().with_context(|| {
            format!(
                "{}: install debian-archive-keyring, or set PMUCHECK_KEYRING",
                keyring.display()
            )
        })?;
        for directory in ["lists/partial", "archives/partial", "empty"] {
            fs::create_dir_all(state.join(directory))?;
        }
        let source = format!(
            "Types: deb\nURIs: {}\nSuites: {}\nComponents: main\nTargets: Packages\nSigned-By: \
             {}\n",
            mirror()?,
            suites.join(" "),
            keyring.display()
        );
        fs::create_dir(state.join("sources"))?;
        fs::write(state.join("sources/debian.sources"), source)?;
        fs::write(state.join("apt.conf"), OVERRIDES)?;
        let apt = Self { state, architecture };
        output(&mut apt.command("apt-get", "update"))?;
        Ok(apt)
    }

    fn command(&self, tool: &str, verb: &str) -> Command {
        let mut command = Command::new(tool);
        // `is_gone` reads its messages.
        command.env("LC_ALL", "C");
        command
            .arg(verb)
            .arg("-c")
            .arg(self.state.join("apt.conf"))
            .current_dir(self.state.join("archives"));
        let directories = [
            ("Etc::SourceParts", "sources"),
            ("Etc::PreferencesParts", "empty"),
            ("State", ""),
            ("State::Lists", "lists"),
            ("Cache", ""),
        ];
        for (option, directory) in directories {
            command.arg(format!("-oDir::{option}={}", self.state.join(directory).display()));
        }
        command.args(
            ["Etc::SourceList", "Etc::Preferences", "State::status"]
                .map(|option| format!("-oDir::{option}=/dev/null")),
        );
        command.args(
            ["APT::Architecture", "APT::Architectures::"]
                .map(|option| format!("-o{option}={}", self.architecture)),
        );
        command
    }

    /// The index's paragraph on each package whose name starts with one of `prefixes`.
    pub fn describe(&self, prefixes: &[&str]) -> Result<String> {
        let all_names = output(&mut self.command("apt-cache", "pkgnames"))?;
        let names: Vec<&str> = all_names
            .lines()
            .filter(|name| prefixes.iter().any(|start| name.starts_with(start)))
            .collect();
        if names.is_empty() {
            Ok(String::new())
        } else {
            output(self.command("apt-cache", "show").args(names))
        }
    }

    /// Downloads exactly these packages, and gives their files.
    pub fn download(&self, packages: &[impl AsRef<OsStr>]) -> Result<Vec<PathBuf>> {
        self.files()?.into_iter().try_for_each(fs::remove_file)?;
        output(self.command("apt-get", "download").args(packages))?;
        self.files()
    }

    /// Downloads these packages of `suite` with all that they depend on, and gives their files.
    pub fn download_with_dependencies(
        &self,
        suite: &str,
        packages: &[&str],
    ) -> Result<Vec<PathBuf>> {
        output(
            self.command("apt-get", "install")
                .args(["--download-only", "--yes", "--target-release", suite])
                .args(packages),
        )?;
        self.files()
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let entries = fs::read_dir(self.state.join("archives"))?
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        Ok(entries
            .into_iter()
            .filter(|file| file.extension().is_some_and(|extension| extension == "deb"))
            .collect())
    }
}

/// Downloads the file that the mirror has at `path`, which must have this checksum.
pub fn download_file(path: &str, sha256: &str, target: &Path) -> Result<()> {
    let url = format!("{}/{path}", mirror()?.trim_end_matches('/'));
    let mut helper = Command::new("/usr/lib/apt/apt-helper");
    helper.env("LC_ALL", "C").args([
        "-oAPT::Sandbox::User=root",
        "-oAcquire::http::Timeout=30",
        "download-file",
        &url,
    ]);
    output(helper.arg(target).arg(format!("SHA256:{sha256}"))).map(drop)
}

/// Whether an error of apt's says that the mirror has no such file, rather than that it could not
/// be asked.
pub fn is_gone(error: &anyhow::Error) -> bool {
    let message = format!("{error:#}");
    ["404  Not Found", "File not found", "does not have a Release file"]
        .iter()
        .any(|sign| message.contains(sign))
}

/// Unpacks packages into one tree.
pub fn unpack(packages: &[PathBuf], tree: &Path) -> Result<()> {
    packages.iter().try_for_each(|package| {
        output(Command::new("dpkg-deb").arg("-x").arg(package).arg(tree)).map(drop)
    })
}
