//! The files, below the root, that describe the kernel.

/// The release string.
pub const RELEASE: &str = "proc/sys/kernel/osrelease";
/// The architecture, as `uname -m` has it. Kernels before 6.1 lack the file.
pub const ARCH: &str = "proc/sys/kernel/arch";
/// Whether a task may read Arm's counters itself.
pub const USER_ACCESS: &str = "proc/sys/kernel/perf_user_access";
/// Whether cores have several threads.
pub const SMT: &str = "sys/devices/system/cpu/smt/control";
/// Where distributions state the upstream version.
pub const BANNERS: [&str; 3] =
    ["proc/version", "proc/sys/kernel/version", "proc/version_signature"];
/// The processor.
pub const CPUINFO: &str = "proc/cpuinfo";
/// The kernel's command line.
pub const CMDLINE: &str = "proc/cmdline";
/// The capabilities and seccomp mode of this process.
pub const STATUS: &str = "proc/self/status";
/// Who may use perf events.
pub const PARANOID: &str = "proc/sys/kernel/perf_event_paranoid";
/// The highest sampling frequency, which the kernel lowers by itself under load.
pub const SAMPLE_RATE: &str = "proc/sys/kernel/perf_event_max_sample_rate";
/// The share of a CPU that sampling interrupts may take before the kernel lowers that.
pub const CPU_TIME_PERCENT: &str = "proc/sys/kernel/perf_cpu_time_max_percent";
/// Whether the lockup detector holds a counter.
pub const WATCHDOG: &str = "proc/sys/kernel/nmi_watchdog";
/// The file systems that the kernel knows.
pub const FILESYSTEMS: &str = "proc/filesystems";
/// The CPUs that are online.
pub const ONLINE: &str = "sys/devices/system/cpu/online";
/// One directory per PMU.
pub const PMUS: &str = "sys/bus/event_source/devices";
/// One directory per PCI function.
pub const PCI_DEVICES: &str = "sys/bus/pci/devices";
/// Exists while the Intel uncore driver is loaded as a module.
pub const UNCORE_MODULE: &str = "sys/module/intel_uncore/initstate";
/// One directory for each module, and for each built-in driver that has parameters.
pub const MODULES: &str = "sys/module";
/// The lockdown mode, where securityfs is mounted.
pub const LOCKDOWN: &str = "sys/kernel/security/lockdown";
/// How this process's user ids map to those of the parent namespace.
pub const UID_MAP: &str = "proc/self/uid_map";
/// Whether SELinux enforces its policy.
pub const SELINUX_ENFORCE: &str = "sys/fs/selinux/enforce";
/// Who made the machine, and what it is called, according to firmware.
pub const DMI: [&str; 2] = ["sys/class/dmi/id/sys_vendor", "sys/class/dmi/id/product_name"];
/// The board, according to the device tree.
pub const BOARD: &str = "sys/firmware/devicetree/base/compatible";
/// Files that exist only under a hypervisor, and name it.
pub const HYPERVISOR: [&str; 2] =
    ["sys/hypervisor/type", "sys/firmware/devicetree/base/hypervisor/compatible"];
/// The layers below an s390 kernel.
pub const SYSINFO: &str = "proc/sysinfo";
