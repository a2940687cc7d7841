//! Values that are known only in part.

use crate::Wanted;
use std::ops::{Add, AddAssign};

/// A number that lies between two others. `most` may be [`Bounds::ANY`]'s, which is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub least: u64,
    pub most: u64,
}

impl Bounds {
    pub const ZERO: Self = Self::exactly(0);
    pub const ANY: Self = Self::at_most(u64::MAX);

    pub const fn exactly(value: u64) -> Self {
        Self { least: value, most: value }
    }

    pub const fn at_most(most: u64) -> Self {
        Self { least: 0, most }
    }

    /// This much if something holds, and else nothing.
    pub fn when(self, holds: Sure) -> Self {
        match holds {
            Sure::No => Self::ZERO,
            Sure::Maybe => Self::at_most(self.most),
            Sure::Yes => self,
        }
    }

    /// What is left once `part` has been accounted for.
    pub fn less(self, part: u64) -> Self {
        let most = if self.most == u64::MAX { self.most } else { self.most.saturating_sub(part) };
        Self { least: self.least.saturating_sub(part), most }
    }

    pub fn contains(self, value: u64) -> bool {
        (self.least..=self.most).contains(&value)
    }
}

impl Add for Bounds {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let least = self.least.saturating_add(other.least);
        Self { least, most: self.most.saturating_add(other.most) }
    }
}

impl AddAssign for Bounds {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl From<Bounds> for Wanted {
    fn from(bounds: Bounds) -> Self {
        Self::Between(bounds.least, bounds.most)
    }
}

/// Whether something holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sure {
    #[default]
    No,
    Maybe,
    Yes,
}

impl Sure {
    pub fn and(self, other: impl Into<Self>) -> Self {
        self.min(other.into())
    }

    /// The same, but not for certain if there is a doubt.
    pub fn unless(self, is_in_doubt: bool) -> Self {
        if is_in_doubt { self.min(Self::Maybe) } else { self }
    }

    /// One or the other.
    pub fn or_else(self, other: impl Into<Self>) -> Self {
        if self == other.into() { self } else { Self::Maybe }
    }
}

impl From<bool> for Sure {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}
