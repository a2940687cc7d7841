//! Loads the machine's modules.

use lab_link::{BootReport, Identity, MODULE_DIRECTORY, MODULE_ORDER};
use std::ffi::CString;
use std::fs;
use std::path::Path;

/// The parameters that the kernel's command line has for a module. Passing them on is the loader's
/// job.
fn parameters(name: &str, command_line: &str) -> String {
    let words = command_line.split_whitespace().filter_map(|word| word.split_once('.'));
    let own = words.filter(|(module, _)| module.replace('_', "-") == name);
    Vec::from_iter(own.map(|(_, parameter)| parameter)).join(" ")
}

/// Gives the reason if the module is neither built in nor can be loaded.
fn load(name: &str) -> Result<(), String> {
    // A driver that is built in is listed here too, if it has parameters.
    if Path::new("/sys/module").join(name.replace('-', "_")).exists() {
        return Ok(());
    }
    let file = Path::new(MODULE_DIRECTORY).join(format!("{name}.ko"));
    let image = fs::read(file).map_err(|_| "it did not come with the kernel".to_owned())?;
    let command_line = fs::read_to_string("/proc/cmdline").unwrap_or_default();
    let parameters = CString::new(parameters(name, &command_line)).unwrap_or_default();
    nix::kmod::init_module(&image, &parameters)
        .map_err(|errno| format!("the kernel refused it with {errno:?}"))
}

/// Loads every module on the lab's list, and reports those that are missing.
pub fn load_all() -> BootReport {
    let order =
        fs::read_to_string(Path::new(MODULE_DIRECTORY).join(MODULE_ORDER)).unwrap_or_default();
    let mut report = BootReport::default();
    for name in order.lines() {
        if let Err(reason) = load(name) {
            report.missing_modules.push((name.into(), reason));
        }
    }
    report
}

/// What the running kernel says of itself and of those modules.
pub fn identify() -> Identity {
    let build_id = |file: &str| lab_link::build_ids(&fs::read(file).ok()?).pop();
    let order =
        fs::read_to_string(Path::new(MODULE_DIRECTORY).join(MODULE_ORDER)).unwrap_or_default();
    let of_module = |name: &str| {
        build_id(&format!("/sys/module/{}/notes/.note.gnu.build-id", name.replace('-', "_")))
    };
    Identity {
        command_line: fs::read_to_string("/proc/cmdline").unwrap_or_default(),
        build_id: build_id("/sys/kernel/notes"),
        modules: order
            .lines()
            .filter_map(|name| Some((name.to_owned(), of_module(name)?)))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_module_gets_its_own_parameters_however_its_name_is_spelt() {
        let command_line =
            "quiet kvm.enable_pmu=0 kvm_amd.npt=0 kvm-amd.nested=1 sysctl.kernel.x=1";
        assert_eq!(super::parameters("kvm-amd", command_line), "npt=0 nested=1");
    }
}
