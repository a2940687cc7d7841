//! The snapshot itself.

use crate::files::{list, read_text};
use crate::property::{self, Property};
use crate::{Pmu, Probes, path};
use catalogue::Version;
use cpuinfo::{CpuInfo, Cpuid};
use once_cell::sync::OnceCell;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

/// A machine.
#[derive(Clone, Debug)]
pub struct Host {
    root: PathBuf,
    /// Whether this is the machine that we run on, so that requirements may try things.
    pub is_live: bool,
    /// The kernel's release string.
    pub release: String,
    /// Its upstream version, if that can be told.
    pub version: Option<Version>,
    /// The kernel's command line.
    pub command_line: String,
    /// The processor.
    pub cpu: CpuInfo,
    /// What no file tells.
    pub probes: Probes,
    /// The PMUs, by name.
    pub pmus: Vec<Pmu>,
    /// The lab machine that this is, if any. It is for reports: rows ask for
    /// [properties](Host::has).
    pub lab: Option<String>,
    /// Whether the user has agreed to MSR writes, which taint the kernel.
    pub msr_writes_allowed: bool,
    properties: BTreeSet<Property>,
}

/// What the user lets rows do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent {
    /// Write MSRs, which taints the kernel.
    pub msr_writes: bool,
    /// See [`Property::Disposable`].
    pub disposable: bool,
    /// See [`Property::Slow`].
    pub slow: bool,
}

static CURRENT: OnceCell<Host> = OnceCell::new();
/// In the process of a row that tests another kind of core, the machine as that row sees it.
static OF_THIS_ROW: OnceCell<&Host> = OnceCell::new();

/// The machine under test: the one given to [`Host::install`], or else the live one.
pub fn current() -> &'static Host {
    OF_THIS_ROW.get().copied().unwrap_or_else(|| CURRENT.get_or_init(Host::live))
}

impl Host {
    /// The machine that we run on.
    pub fn live() -> Self {
        let mut host = Self { is_live: true, ..Self::read_files(Path::new("/"), Probes::take()) };
        // Each kind of core describes its own counters.
        if let Some(cpu) = host.test_cpu().filter(|_| host.core_pmus().len() > 1) {
            host.probes.cpuid = affinity::visit(cpu, Cpuid::read).unwrap_or(host.probes.cpuid);
        }
        // Without procfs the kernel can still be asked its name.
        if let Some(names) =
            host.release.is_empty().then(nix::sys::utsname::uname).and_then(Result::ok)
        {
            host.release = names.release().to_string_lossy().into_owned();
            host.version = Version::of_kernel(&host.release, &names.version().to_string_lossy());
        }
        host
    }

    /// A machine of which nothing is known.
    pub fn unknown() -> Self {
        Self::read_files(Path::new("/dev/null"), Probes::default())
    }

    /// The machine that was captured in `root`. Nothing is read from the live one.
    pub fn from_capture(root: &Path) -> io::Result<Self> {
        root.read_dir()?;
        Ok(Self::read_files(root, Probes::load(root)?))
    }

    fn read_files(root: &Path, probes: Probes) -> Self {
        let read = |file| read_text(&root.join(file)).unwrap_or_default();
        let (mut release, cmdline) = (read(path::RELEASE), read(path::CMDLINE));
        if release.is_empty() {
            // Sandboxes leave out `/proc/sys`. The banner begins `Linux version RELEASE`.
            release = read(path::BANNERS[0]).split_whitespace().nth(2).unwrap_or_default().into();
        }
        let option =
            |name| cmdline.split_whitespace().rev().find_map(|word| word.strip_prefix(name));
        let lab = option("pmucheck.lab=");
        let properties = match option(property::OPTION) {
            Some(names) => property::parse_list(names),
            None => lab.map(property::implied_by_name).unwrap_or_default(),
        };
        Self {
            root: root.to_owned(),
            is_live: false,
            version: Version::of_kernel(&release, &path::BANNERS.map(read).join(" ")),
            release,
            cpu: CpuInfo::parse(&read(path::CPUINFO)),
            probes,
            pmus: Pmu::all(&root.join(path::PMUS)),
            lab: lab.map(String::from),
            properties,
            msr_writes_allowed: false,
            command_line: cmdline.clone(),
        }
    }

    /// Adds what the user has agreed to.
    pub fn with_consent(mut self, consent: Consent) -> Self {
        self.msr_writes_allowed = consent.msr_writes;
        if consent.disposable {
            self.properties.insert(Property::Disposable);
        }
        if consent.slow {
            self.properties.extend([Property::Slow, Property::WholeSweeps]);
        }
        self
    }

    /// Whether the machine has been declared to have this property.
    pub fn has(&self, property: Property) -> bool {
        self.properties.contains(&property)
    }

    /// Makes this the [`current`] machine, unless there is one already.
    pub fn install(self) -> &'static Self {
        CURRENT.get_or_init(|| self)
    }

    /// Makes this the [`current`] machine for the rest of a row's process, whichever was installed.
    pub fn install_for_row(&'static self) {
        let _ = OF_THIS_ROW.set(self);
    }

    /// Where a file of this machine is.
    pub fn path(&self, file: &str) -> PathBuf {
        self.root.join(file)
    }

    /// A file's text as it is now, trimmed.
    pub fn read(&self, file: &str) -> Option<String> {
        read_text(&self.path(file))
    }

    /// The limit on sampling frequencies as it is now.
    pub fn sample_rate_limit(&self) -> Option<u64> {
        self.read(path::SAMPLE_RATE)?.parse().ok()
    }

    /// Whether the kernel has this driver, loaded or built in. It must be one that has parameters.
    pub fn has_module(&self, name: &str) -> bool {
        self.path(path::MODULES).join(name).is_dir()
    }

    /// The CPUs that are online, whether or not we are allowed on them.
    pub fn online_cpus(&self) -> Option<Vec<usize>> {
        affinity::parse_list(&self.read(path::ONLINE)?)
    }

    /// The PMU with this name.
    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        self.pmus.iter().find(|pmu| pmu.name == name)
    }

    /// The CPUs that are online and that we are allowed on.
    pub fn usable_cpus(&self) -> Vec<usize> {
        match (self.probes.allowed_cpus.clone(), self.online_cpus()) {
            (Some(allowed), Some(online)) => {
                allowed.into_iter().filter(|cpu| online.binary_search(cpu).is_ok()).collect()
            }
            (allowed, online) => allowed.or(online).unwrap_or_default(),
        }
    }

    /// The directories of the PCI functions with this vendor and device id.
    pub fn pci_functions(&self, vendor: u16, device: u16) -> Vec<PathBuf> {
        let directory = self.path(path::PCI_DEVICES);
        let has = |function: &Path, file, id: u16| {
            read_text(&function.join(file)) == Some(format!("{id:#06x}"))
        };
        let functions = list(&directory).into_iter().map(|name| directory.join(name));
        functions
            .filter(|function| has(function, "device", device) && has(function, "vendor", vendor))
            .collect()
    }
}
