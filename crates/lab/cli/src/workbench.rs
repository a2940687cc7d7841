//! `exec` and `shell`.

use crate::errors::complain;
use crate::guests::Guests;
use clap::Args;
use lab::Supply;
use lab::workbench::Session;
use report::Status;

/// The guest, and the files that go in and come back.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Arguments {
    #[command(flatten)]
    guests: Guests,
    /// Bring a file or a folder along, into the guest's /tmp unless GUEST says otherwise
    #[arg(long = "file", value_name = "HOST[:GUEST]")]
    files: Vec<String>,
    /// Bring a file back afterwards, into this folder unless HOST says otherwise
    #[arg(long = "get", value_name = "GUEST[:HOST]")]
    results: Vec<String>,
    /// Let the guest read and write this folder at its own path, and on x86 run the host's programs
    #[arg(long = "share", value_name = "DIR")]
    shares: Vec<std::path::PathBuf>,
    /// Wait for a debugger before the first instruction, and print the command that attaches
    #[arg(long)]
    gdb: bool,
}

/// The guest, its files, and the program to run there.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Exec {
    #[command(flatten)]
    arguments: Arguments,
    /// A tool of the guest's, or with a slash a file of the host, and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<String>,
}

impl Arguments {
    fn run(self, command: Vec<String>, supply: &dyn Supply) -> u8 {
        let mut guest = self.guests.request();
        guest.options.gdb = self.gdb;
        Session { guest, files: self.files, results: self.results, shares: self.shares, command }
            .run(supply)
            .unwrap_or_else(|error| complain(&error, Status::LabBroken))
    }

    /// Opens a shell, and gives its status.
    pub fn shell(self, supply: &dyn Supply) -> u8 {
        self.run(vec![], supply)
    }
}

impl Exec {
    /// Runs the program, and gives its status.
    pub fn run(self, supply: &dyn Supply) -> u8 {
        self.arguments.run(self.command, supply)
    }
}
