//! Sources of data.

use super::{Cases, Statistics};
use crate::model::Model;
use crate::query::Method;
use crate::runtime::{Result, invalid_argument};

/// What a pass is to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// The counts of the complete rows, which do not depend on the model's numbers.
    Counts,
    /// Those, and the expected counts of the other rows.
    Expected,
    /// The log pseudo-likelihood, and its gradient with respect to the log tables.
    Pseudo,
}

/// One pass over the data.
pub struct Request<'a> {
    /// The model as it stands.
    pub model: &'a Model,
    /// What to find.
    pub wanted: Wanted,
    /// How to infer the blanks.
    pub inference: &'a dyn Method,
}

/// Data to learn from. A fit may pass over it many times, and must find the same rows each time.
pub trait Data: Send {
    /// The sum of the statistics of all rows.
    fn gather(&mut self, request: &Request) -> Result<Statistics>;
}

impl Data for Statistics {
    fn gather(&mut self, request: &Request) -> Result<Statistics> {
        self.check(request.model)?;
        match request.wanted {
            Wanted::Pseudo => Err(invalid_argument!(
                "pseudo-likelihood needs the rows themselves, not their counts"
            )),
            _ => Ok(self.clone().scored_by(request.model)),
        }
    }
}

/// Data that is too large to hold: a function that hands every chunk to its argument, on each pass.
pub struct Chunks<F>(pub F);

impl<F: FnMut(&mut dyn FnMut(Cases) -> Result<()>) -> Result<()> + Send> Data for Chunks<F> {
    fn gather(&mut self, request: &Request) -> Result<Statistics> {
        let mut total = Statistics::empty(request.model)?;
        (self.0)(&mut |mut chunk| total.add(&chunk.gather(request)?))?;
        Ok(total)
    }
}
