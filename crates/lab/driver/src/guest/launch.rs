//! The command lines of a guest: QEMU's, the kernel's, and that of the uncore's server.

use super::clock::{Clock, add_plugin};
use super::setup::{Setup, module_files};
use super::{conditions, initramfs, qmp};
use crate::machine::{KVM_MODULE, Topology};
use anyhow::{Context, Result};
use host::Property;
use lab_link::{
    Condition, Fault, MODULE_DIRECTORY, MODULE_ORDER, PluginSettings, Unit, Watched, nested,
};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The guest's console, within the scratch directory.
pub const CONSOLE: &str = "console.log";

/// Others of its files: QEMU's snapshot, the plugin's part of that, and the socket for a debugger.
pub const SNAPSHOT: &str = "snapshot";
pub const MODEL_STATE: &str = "model-state.json";
pub const GDB_SOCKET: &str = "gdb";
/// What a guest with tools has at least, for `perf` and its files.
const MIB_WITH_TOOLS: u32 = 512;
/// And one with the host's programs, which may be large.
const MIB_WITH_SHARES: u32 = 2048;

/// How a guest starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start<'a> {
    /// It boots, with all its files.
    Cold,
    /// It boots with only the files that seldom change, to be saved.
    ToSave,
    /// From the snapshot in this folder.
    From(&'a Path),
}

/// Warnings reach the console, and a panic or an oops ends QEMU.
const COMPLAINTS: &str = "loglevel=5 panic=-1 oops=panic";
/// These shorten the boot, and keep self-test threads off the CPU afterwards.
const QUICK_BOOT: &str = "mitigations=off rodata=off audit=0 lsm=capability,lockdown \
                          init_on_alloc=0 cryptomgr.notests psi=0 cgroup_disable=memory";

/// Writes an initramfs with these files, whose init is to load these modules.
fn pack(archive: &Path, mut files: Vec<(PathBuf, PathBuf)>, modules: &[String]) -> Result<()> {
    let order = archive.with_extension(MODULE_ORDER);
    fs::write(&order, modules.join("\n"))?;
    files.push((Path::new(MODULE_DIRECTORY).join(MODULE_ORDER), order));
    initramfs::write(archive, &files)
}

impl Setup {
    /// The uncore's server, if the machine has PCI units.
    pub(super) fn uncore_command(&self) -> Result<Option<Command>> {
        let units = self.machine.units.clone();
        let has_functions = units.iter().any(|unit| unit.pci_function().is_some());
        let Some([_, server]) = self.models.as_ref().filter(|_| has_functions) else {
            return Ok(None);
        };
        let mut command = Command::new(server);
        let settings = PluginSettings { units, ..self.plugin_settings(Start::Cold) };
        command.arg(serde_json::to_string(&settings)?);
        Ok(Some(command))
    }

    /// Plugs in the functions that the uncore's server models.
    fn add_pci_functions(&self, qemu: &mut Command) {
        let functions = Vec::from_iter(self.machine.units.iter().filter_map(Unit::pci_function));
        let slots = BTreeSet::from_iter(functions.iter().map(|function| function.slot));
        let has_siblings = |device| slots.range([device, 1]..=[device, 7]).next().is_some();
        for function in functions {
            let socket = serde_json::json!({ "type": "unix", "path": function.address() });
            let device = serde_json::json!({
                "driver": "vfio-user-pci",
                "addr": function.address(),
                "multifunction": has_siblings(function.slot[0]),
                "rombar": 0,
                "socket": socket,
                // A posted write could be traced after what the guest says next.
                "x-no-posted-writes": self.options.trace,
            });
            qemu.arg("-device").arg(device.to_string());
        }
        // Only a function 0 can tell that its device has others.
        for device in (0..0x20).filter(|it| has_siblings(*it) && !slots.contains(&[*it, 0])) {
            qemu.arg("-device").arg(format!("pci-testdev,addr={device:02x}.0,multifunction=on"));
        }
    }

    pub(super) fn kernel_command_line(&self) -> String {
        let (machine, arch) = (self.machine, self.machine.arch().table());
        let for_clock = if self.clock == Clock::Instructions {
            &machine.board.instruction_clock.append
        } else {
            ""
        };
        let for_conditions: Vec<String> =
            self.options.conditions.iter().map(conditions::kernel_options).collect();
        let holds = |property: &Property| {
            self.options.conditions.iter().all(|condition| !conditions::ends(*condition, *property))
        };
        let firmware_has_a_counter = self.options.fault == Some(Fault::FirmwareCounter);
        let is_punctual = self.clock == Clock::Instructions && !machine.nested;
        let of_the_clock = is_punctual.then_some(Property::PunctualTimers);
        let properties = machine.properties().chain(of_the_clock).filter(holds);
        let properties = properties
            .filter(|property| !(firmware_has_a_counter && *property == Property::NoOtherUser));
        let console = match arch.early_console.filter(|_| self.options.has_one_port) {
            // A console that does not exist keeps the kernel from choosing the link for one.
            Some(early) => format!(
                "earlycon={early} keep_bootcon console=none0 PMUCHECK_LINK=/dev/{}",
                arch.console
            ),
            None => format!("console={} PMUCHECK_LINK=/dev/{}", arch.console, arch.link),
        };
        let parts = [
            console.as_str(),
            COMPLAINTS,
            QUICK_BOOT,
            "sysctl.kernel.perf_event_paranoid=2",
            // A shared folder is a PCI device.
            &machine
                .board
                .append
                .replace("pci=off", if self.options.shares.is_empty() { "pci=off" } else { "" }),
            for_clock,
            &format!("pmucheck.lab={}", machine.name),
            &self.kernel_option(),
            &Property::kernel_option(properties),
            &format!("{}={}", Condition::VARIABLE, Condition::join(&self.options.conditions)),
            &for_conditions.join(" "),
            // Symbols then stand where the kernel's own files say, in every boot.
            if self.has_tools() { "nokaslr" } else { "" },
            &machine.append,
            &self.options.append,
        ];
        parts.join(" ")
    }

    fn plugin_settings(&self, start: Start) -> PluginSettings {
        PluginSettings {
            units: self
                .machine
                .units
                .iter()
                .filter(|unit| unit.pci_function().is_none())
                .cloned()
                .collect(),
            cpus_per_package: self.machine.topology.cores,
            shared_thread: self.clock == Clock::Instructions && self.machine.topology.cpus() > 1,
            fault: self.options.fault,
            rough: self.seed(),
            state_file: (start != Start::Cold).then(|| MODEL_STATE.into()),
            trace: self.options.trace,
            is_thorough: self.has_tools(),
            watched: None,
        }
    }

    /// What a guest needs beyond its usual memory. Without it, the kernel would go on without the
    /// last files of the initramfs.
    pub(super) fn mib_for_large_files(&self) -> u32 {
        const FITS_ANYWAY_MIB: u64 = 48;
        /// x86's memory stays in one piece up to about 3 GiB.
        const MOST_MIB: u64 = 2048;
        let bytes: u64 = self
            .files
            .iter()
            .filter_map(|(_, file)| file.metadata().ok())
            .map(|file| file.len())
            .sum();
        // The archive and its files are in memory at once, and the root may fill only half of what
        // is left.
        let needed = (4 * (bytes >> 20)).next_multiple_of(256).min(MOST_MIB);
        if bytes >> 20 <= FITS_ANYWAY_MIB { 0 } else { needed as u32 }
    }

    pub(super) fn memory_mib(&self) -> u32 {
        let least =
            self.machine.board.memory_mib.max(if self.has_tools() { MIB_WITH_TOOLS } else { 0 });
        let least = if self.options.shares.is_empty() { least } else { MIB_WITH_SHARES };
        let for_jobs = least + self.mib_for_large_files();
        // A KVM host keeps half of its memory, for itself and for its guest's files.
        if self.machine.nested { 2 * for_jobs } else { for_jobs }
    }

    /// The files in the initramfs. A guest from a snapshot is given the others afterwards.
    pub(super) fn files_for_boot(&self, start: Start) -> Vec<(PathBuf, PathBuf)> {
        let is_needed = |path: &Path| {
            start == Start::Cold || path == Path::new("/init") || path.starts_with(MODULE_DIRECTORY)
        };
        self.files
            .iter()
            .filter(|(in_guest, _)| is_needed(in_guest))
            .chain(&self.tools)
            .cloned()
            .collect()
    }

    fn write_initramfs(&self, scratch: &Path, start: Start) -> Result<()> {
        let (archive, files) = (scratch.join("initramfs"), self.files_for_boot(start));
        let (_, modules) = self.modules_for_jobs();
        let Some(inner_kernel) = &self.inner_kernel else { return pack(&archive, files, &modules) };

        let inner_archive = scratch.join("inner-initramfs");
        let mut host_files: Vec<_> =
            files.iter().filter(|(path, _)| path == Path::new("/init")).cloned().collect();
        pack(&inner_archive, files, &modules)?;
        let host_modules = self.kernel.load_order(&[KVM_MODULE]);
        host_files.extend(module_files(&self.kernel, &host_modules));
        host_files.push((nested::KERNEL.into(), inner_kernel.image.clone()));
        host_files.push((nested::INITRAMFS.into(), inner_archive));
        pack(&archive, host_files, &host_modules)
    }

    /// Fills `scratch`, and gives the QEMU command to run there. Its standard streams are the link
    /// to the guest.
    ///
    /// Files are named relative to `scratch`, so no path needs quoting within an option or outgrows
    /// a socket address.
    pub(super) fn qemu_command(&self, scratch: &Path, start: Start) -> Result<Command> {
        let (machine, board, topology) = (self.machine, &self.machine.board, self.machine.topology);
        self.write_initramfs(scratch, start)?;
        let mut qemu = self.qemu.command();
        qemu.args(["-nodefaults", "-no-user-config", "-no-reboot"]);
        qemu.args(["-nic", "none", "-display", "none", "-accel", "tcg"]);
        qemu.args(["-M", &board.qemu])
            .args(machine.board_options.iter().flat_map(|options| ["-M", options]));
        qemu.args(["-m", &self.memory_mib().to_string(), "-cpu", &machine.cpu()]);
        let Topology { packages, cores, threads } = topology;
        qemu.arg("-smp")
            .arg(format!("{},sockets={packages},cores={cores},threads={threads}", topology.cpus()));
        if self.clock == Clock::Instructions {
            // Unless a person may be at work in the guest, its idle time is skipped and owes
            // nothing to the host's clock.
            let sleep = if self.has_tools() { "on" } else { "off" };
            qemu.arg("-icount")
                .arg(format!("shift={},sleep={sleep}", board.instruction_clock.shift));
        }
        let console = if self.options.has_one_port { "-debugcon" } else { "-serial" };
        qemu.args([console, &format!("file:{CONSOLE}")]);
        qemu.args(["-chardev", "stdio,id=link,signal=off", "-serial", "chardev:link"]);
        qemu.args(["-initrd", "initramfs", "-append", &self.kernel_command_line(), "-kernel"])
            .arg(&self.kernel.image);
        if start != Start::Cold {
            qemu.args(["-qmp", &format!("unix:{},server=on,wait=off", qmp::SOCKET)]);
        }
        if let Start::From(entry) = start {
            std::os::unix::fs::symlink(entry.join(SNAPSHOT), scratch.join(SNAPSHOT))?;
            if machine.is_modelled() {
                fs::copy(entry.join(MODEL_STATE), scratch.join(MODEL_STATE))?;
            }
            qemu.args(["-incoming", "defer"]);
        }
        // These have their own slots, and shared folders take any that are left.
        self.add_pci_functions(&mut qemu);
        self.add_shares(&mut qemu);
        if self.options.gdb {
            qemu.args(["-S", "-gdb", &format!("unix:{GDB_SOCKET},server=on,wait=off")]);
        }
        if machine.is_modelled() {
            let [plugin, _] = self.models.as_ref().context("the models were not built")?;
            add_plugin(&mut qemu, plugin, &self.plugin_settings(start), scratch)?;
        } else if let (watched @ Some(_), Some([plugin, _])) =
            (machine.arch().watched(), &self.models)
        {
            // Arm's rows ask the plugin what was written. POWER's have that in their samples.
            let is_needed = self.options.trace || watched == Some(Watched::Arm);
            if is_needed && start != Start::ToSave {
                let settings = PluginSettings { watched, ..self.plugin_settings(Start::Cold) };
                add_plugin(&mut qemu, plugin, &settings, scratch)?;
            }
        }
        Ok(qemu)
    }
}
