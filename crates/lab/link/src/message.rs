//! The messages between the lab and a guest's init.

use crate::Bytes;
use serde::{Deserialize, Serialize};

/// Begins a [`Notice`], which sets it apart from a job's output.
pub const MARK: char = '\u{1e}';
/// Where a guest finds the kernel modules to load.
pub const MODULE_DIRECTORY: &str = "/modules";

/// The 9p tag of the host's root.
pub const ROOT_TAG: &str = "root";
/// Where a guest with the host's root has its own programs.
pub const OWN_PROGRAMS: &str = "/lab/bin";

/// A program to run in the guest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    /// Its path there.
    pub program: String,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// Its whole environment.
    pub environment: Vec<(String, String)>,
    /// Where it starts, if not where init is.
    pub directory: Option<String>,
}

/// From the lab to the guest's init.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Start a job. One runs at a time.
    Run(Job),
    /// End the running job.
    Kill,
    /// Answer with [`Notice::Alive`], even while a job runs.
    Ping,
    /// Say which kernel and modules the guest has.
    Identify,
    /// Make a buffer of this many bytes. This, the one before and the next two are answered by any
    /// replies, and then by [`Notice::Ready`].
    Reserve(u64),
    /// Read this file into a buffer.
    Send(String),
    /// The lab is done with the buffer. It holds these files, each with its path and length, one
    /// after the other.
    Store(Vec<(String, u64)>),
    /// Mount the host's folders at these paths. The tag of each is its place in the list, and that
    /// of the host's root, if the guest is to have it, is [`ROOT_TAG`]. It is answered as those
    /// above are, and so is the next.
    Share {
        /// The paths.
        folders: Vec<String>,
        /// Whether the host's root becomes the guest's.
        has_root: bool,
    },
    /// Say which code the core PMU's driver has for each generic and cache event.
    NameEvents,
    /// Start a job whose streams are relayed.
    Attach {
        /// The job.
        job: Job,
        /// The rows and columns of the terminal to give it, if any.
        terminal: Option<(u16, u16)>,
    },
    /// More of that job's standard input, or its end.
    Input(Option<Bytes>),
}

/// How a job ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exit {
    /// Its status, or as in a shell 128 plus the signal that killed it.
    pub status: u8,
    /// What it wrote to standard error.
    pub stderr: String,
}

/// From the guest's init to the lab.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The guest has booted.
    Ready,
    /// Its kernel still runs init.
    Alive,
    /// The job is over.
    Exited(Exit),
}

/// The file in [`MODULE_DIRECTORY`] that lists, one per line, the modules to load, each after those
/// that it needs.
pub const MODULE_ORDER: &str = "order";
/// Where a guest has the catalogue of fixes, for test programs that do not carry it.
pub const CATALOGUE_DIRECTORY: &str = "/fixes";

/// What init says, on a line of its own, before [`Notice::Ready`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BootReport {
    /// The modules that are neither loaded nor built in, each with the reason.
    pub missing_modules: Vec<(String, String)>,
    /// Why some of the guest's conditions could not be brought about.
    pub failed_conditions: Vec<String>,
    /// The PMUs that the kernel has registered.
    pub pmus: Vec<String>,
}
