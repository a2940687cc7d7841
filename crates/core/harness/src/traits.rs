//! What a suite says of itself.

use report::Uses;
use std::time::Duration;

/// The ways in which suites differ. [`suite!`](crate::suite!) declares those that are not as usual.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// It tests the core PMU itself, and so has its rows once for each kind of core.
    pub each_kind_of_core: bool,
    /// It tests the KVM of the kernel that runs it. Any other suite can meet KVM only as its guest.
    pub is_kvm_host: bool,
    /// Its rows run programs of steps.
    pub runs_programs: bool,
    /// What its tables use, unless they say otherwise.
    pub uses: Uses,
    /// How long its rows may take, unless they say otherwise.
    pub deadline: Duration,
}

/// The suites that have declared their traits.
#[allow(unsafe_code, reason = "the linker gathers the slice from a named section")]
#[linkme::distributed_slice]
pub static DECLARED: [(&str, Traits)];

impl Traits {
    /// Those of a suite that declares none.
    pub const USUAL: Self = Self {
        each_kind_of_core: false,
        is_kvm_host: false,
        runs_programs: false,
        uses: Uses::Pmu,
        deadline: Duration::from_secs(20),
    };

    /// Those of the suite with this name.
    pub fn of(suite: &str) -> Self {
        DECLARED.iter().find(|(name, _)| *name == suite).map_or(Self::USUAL, |(_, traits)| *traits)
    }
}

/// Declares a suite's [`Traits`], as in `harness::suite!(each_kind_of_core: true);`.
#[macro_export]
macro_rules! suite {
    ($($field:ident: $value:expr),*) => {
        #[allow(unsafe_code)]
        #[$crate::linkme::distributed_slice($crate::DECLARED)]
        #[linkme(crate = $crate::linkme)]
        static TRAITS: (&str, $crate::Traits) =
            (env!("CARGO_PKG_NAME"), $crate::Traits { $($field: $value,)* ..$crate::Traits::USUAL });
    };
}
