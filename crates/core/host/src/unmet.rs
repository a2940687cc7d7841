//! The answer of a requirement.

use report::Lack;

/// What would let a row run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Remedy {
    /// The way out.
    #[serde(rename = "remedy")]
    pub advice: String,
    /// The way out for someone who is in the lab already, if there is one.
    #[serde(skip)]
    pub in_the_lab: Option<String>,
    /// The options with which the lab can run the row.
    #[serde(skip)]
    pub lab_options: Option<String>,
    /// The kind of thing that is missing.
    #[serde(skip)]
    pub lacks: Lack,
}

impl Remedy {
    /// Advice that holds in the lab and outside it.
    pub fn new(lacks: Lack, advice: impl Into<String>) -> Self {
        let advice = advice.into();
        Self { in_the_lab: Some(advice.clone()), advice, lab_options: None, lacks }
    }

    /// Advice to try the lab, which is no help to those who are in it.
    pub fn outside_the_lab(lacks: Lack, advice: &str) -> Self {
        Self { advice: advice.into(), in_the_lab: None, lab_options: None, lacks }
    }

    /// `preface`, and then the lab's command with these options.
    pub fn in_the_lab(lacks: Lack, preface: &str, options: &str) -> Self {
        let in_the_lab = Some(format!("run again with {options}"));
        let advice = format!("{preface}: cargo xtask lab {options}");
        Self { advice, in_the_lab, lab_options: Some(options.into()), lacks }
    }
}

impl From<&str> for Remedy {
    fn from(advice: &str) -> Self {
        Self::new(Lack::Other, advice)
    }
}

impl From<String> for Remedy {
    fn from(advice: String) -> Self {
        Self::new(Lack::Other, advice)
    }
}

/// Why something cannot be done on this machine, and what would help.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Unmet {
    /// The true cause.
    pub cause: String,
    /// The way out.
    #[serde(flatten)]
    pub remedy: Remedy,
}

impl Unmet {
    /// A cause and its remedy.
    pub fn new(cause: impl Into<String>, remedy: impl Into<Remedy>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }
}

impl From<msr_dev::Error> for Unmet {
    fn from(error: msr_dev::Error) -> Self {
        let lacks = match error {
            msr_dev::Error::NoPermission => Lack::Privilege,
            msr_dev::Error::Lockdown => Lack::Lockdown,
            _ => Lack::Other,
        };
        Self::new(error.to_string(), Remedy::new(lacks, error.remedy()))
    }
}

/// The answer of a requirement.
pub type Gate = Result<(), Unmet>;
