//! The files of every PMU, and perf's sysctls.

use super::send::Send;
use anyhow::Result;
use host::Host;
use report::Progress;
use report::behaviour::{Subject, Topic};
use std::fs;
use std::path::Path;

/// `uncore_cha` of `uncore_cha_3`.
pub fn family(pmu: &str) -> &str {
    pmu.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('_').unwrap_or(pmu)
}

fn files_in(folder: &Path) -> Vec<(String, fs::FileType)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.file_type().ok()?)))
        .collect()
}

fn send_file(send: Send, path: &Path, subject: Subject, kind: String) -> Result<()> {
    let value = match fs::read(path) {
        Ok(bytes) => format!("{:?}", String::from_utf8_lossy(&bytes).trim_end_matches('\n')),
        Err(error) => error.kind().to_string(),
    };
    send(&Progress::Facts(subject, vec![[String::new(), kind, value]]))
}

pub fn take(host: &Host, send: Send) -> Result<()> {
    for pmu in &host.pmus {
        let top = host.path(host::path::PMUS).join(&pmu.name);
        let mut files = Vec::new();
        // The rest is the driver core's. A type's number depends on the order of probing.
        for (name, kind) in files_in(&top)
            .into_iter()
            .filter(|(name, _)| !["power", "uevent", "type"].contains(&&**name))
        {
            if kind.is_dir() {
                files.extend(
                    files_in(&top.join(&name))
                        .into_iter()
                        .map(|(file, _)| format!("{name}/{file}")),
                );
            } else if kind.is_file() {
                files.push(name);
            }
        }
        for file in files {
            let event = file
                .strip_prefix("events/")
                .and_then(|name| name.split('.').next())
                .map(String::from);
            let subject =
                Subject { topic: Topic::Files, name: format!("{}/{file}", pmu.name), event };
            send_file(send, &top.join(&file), subject, file)?;
        }
    }
    let sysctls = host.path("proc/sys/kernel");
    for (name, _) in files_in(&sysctls).into_iter().filter(|(name, _)| name.starts_with("perf_")) {
        let subject = Subject { topic: Topic::Files, name: format!("kernel.{name}"), event: None };
        send_file(send, &sysctls.join(&name), subject, name)?;
    }
    Ok(())
}
