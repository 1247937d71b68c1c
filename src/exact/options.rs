//! The options of exact inference.

use crate::runtime::memory::{ALWAYS_AVAILABLE, default_limit};
use crate::runtime::{Result, invalid_argument};

/// Exact inference: the A/B reduction, then a junction tree on what is left.
///
/// It never approximates. A model past the limits is refused with [`Error::TooLarge`](crate::Error)
/// before anything large is allocated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exact {
    /// The most bytes of tables to hold at once; by default half of the machine's memory. It is
    /// kept by recomputing tables, or else by conditioning on a few variables.
    pub memory_limit: Option<u64>,
    /// The most [operations](crate::Plan::operations) to spend; by default 4e12, some minutes.
    pub max_operations: Option<f64>,
    /// An elimination order to follow in place of the reduction and the search. It must list
    /// every variable that is not observed.
    pub order: Option<Vec<usize>>,
}

impl Exact {
    pub(crate) fn check(&self) -> Result<()> {
        if self.memory_limit == Some(0) {
            return Err(invalid_argument!("memory_limit must be a positive number of bytes"));
        }
        match self.max_operations {
            Some(limit) if limit.is_nan() || limit <= 0.0 => {
                Err(invalid_argument!("max_operations must be positive, not {limit}"))
            }
            _ => Ok(()),
        }
    }

    /// Capped so that every table of an accepted plan can be addressed.
    pub(super) fn operation_limit(&self) -> f64 {
        self.max_operations.unwrap_or(4e12).min(1e18)
    }

    pub(crate) fn byte_limit(&self) -> u64 {
        self.memory_limit.unwrap_or_else(default_limit)
    }

    /// Small plans pass without asking the system for its memory.
    pub(crate) fn allows(&self, bytes: u64) -> bool {
        (self.memory_limit.is_none() && bytes <= ALWAYS_AVAILABLE) || bytes <= self.byte_limit()
    }
}
