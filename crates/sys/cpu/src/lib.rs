//! What the vendors' manuals say of registers. Nothing here touches one, so it runs anywhere.

pub mod arm;
pub mod msr;
pub mod power;
