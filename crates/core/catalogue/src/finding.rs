//! What is known of a defect that rows have found, and that no release has a fix for.

use serde::Deserialize;

/// What came of building a kernel with a finding's likely cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trial {
    /// No kernel has been built with it.
    NotTried,
    /// The finding's rows turned green, and no other row regressed.
    Cures,
}

impl Trial {
    /// The same in a few words.
    pub fn words(self) -> &'static str {
        match self {
            Self::NotTried => "not tried",
            Self::Cures => "tried: its rows turn green, and no other regresses",
        }
    }
}

/// The table `[fix.finding]` of an entry.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    /// A filter for the rows that show it most plainly.
    pub row: String,
    /// The lab machine on which they do.
    pub machine: String,
    /// The series to boot, if the default one is right.
    pub kernel: Option<String>,
    /// What the guest's command line needs.
    pub append: Option<String>,
    /// The kernels on which it was seen, in a sentence or two.
    pub seen: String,
    /// What the kernel does wrong.
    pub cause: String,
    /// The change that should mend it.
    pub cure: String,
    /// Whether that change was tried.
    pub trial: Trial,
    /// `--repro` can write its row as a C program, and that may be handed round.
    #[serde(default)]
    pub has_reproducer: bool,
}

impl Finding {
    /// The command that shows it in a checkout.
    pub fn command(&self) -> String {
        let mut command = format!("cargo xtask lab {} --machine {}", self.row, self.machine);
        for (option, value) in [("kernel", &self.kernel), ("append", &self.append)] {
            if let Some(value) = value {
                command += &format!(" --{option} {value}");
            }
        }
        command
    }
}
