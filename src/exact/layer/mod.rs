//! A fixed graph whose log potentials come in batches: what a differentiable layer needs.

mod member;
mod tangents;

use ndarray::{Array1, Array2, Array3, ArrayD, ArrayView2, ArrayView3};

use self::member::{Member, Task};
use super::options::Exact;
use super::plan::Plan;
use crate::model::{Model, Tables};
use crate::runtime::memory::try_zeros;
use crate::runtime::{Job, Result, invalid_argument};
use crate::table::{Halt, Linear, MaxLog, Scale, Shared, Wide};

/// A thread takes members of at least this many operations.
const PIECE_OPERATIONS: f64 = 2e6;

/// Exact inference on one graph, for any log potentials.
///
/// Its tables come in blocks. The first has a table for each variable, padded to the largest state
/// count. Each other has one for each row of an array of scopes.
#[derive(Clone)]
pub struct Layer {
    plan: Plan,
    /// For each block: its first factor, its factors, and the entries of a table.
    blocks: Vec<[usize; 3]>,
}

/// The inputs of a [`Layer`] for each member of a batch.
#[derive(Clone)]
pub struct Potentials<'a> {
    /// For each block, row-major log tables, shaped (batch, factors, entries). With 1 in place of
    /// the factors they all share a table. A broadcast view costs nothing.
    pub tables: Vec<ArrayView3<'a, f64>>,
    /// The observed state of each variable, or -1; shaped (batch, variables).
    pub labels: Option<ArrayView2<'a, i64>>,
    /// Whether each variable is present. One that is not is left out, with all of its factors.
    pub mask: Option<ArrayView2<'a, bool>>,
}

/// What a batch gives; only what its task asks for is filled.
struct Outputs {
    log_z: Vec<f64>,
    tables: Vec<Array3<f64>>,
    states: Vec<i64>,
}

impl Layer {
    /// The graph on variables with these state counts, and with a block for each array of scopes.
    pub fn new(
        state_counts: &[usize],
        scopes: &[ArrayView2<usize>],
        options: &Exact,
    ) -> Result<Self> {
        let mut model = Model::with_state_counts(state_counts.iter().copied())?;
        for (variable, &count) in state_counts.iter().enumerate() {
            model.add_factor(&[variable], &Array1::zeros(count), Scale::Log)?;
        }
        let mut blocks =
            vec![[0, state_counts.len(), state_counts.iter().copied().max().unwrap_or(1)]];
        for scopes in scopes {
            let first = scopes.rows().into_iter().take(1).flatten();
            let shape = first
                .map(|&variable| Ok(model.state_count(model.variable(variable)?)))
                .collect::<Result<Vec<_>>>()?;
            let entries =
                shape.iter().fold(1, |entries: usize, &size| entries.saturating_mul(size));
            let table = ArrayD::from_shape_vec(shape, try_zeros(entries)?)
                .expect("an entry for each joint state");
            blocks.push([model.factor_count(), scopes.nrows(), entries]);
            model.add_factors(scopes.view(), Tables::dense(&table, Scale::Log))?;
        }
        Ok(Layer { plan: Plan::for_structure(&model, options)?, blocks })
    }

    /// Log Z of each member; -inf where no assignment has any weight.
    pub fn log_z(&self, potentials: &Potentials) -> Result<Array1<f64>> {
        Ok(self.run(potentials, Task::LogZ)?.log_z.into())
    }

    /// Log Z, and its gradient with respect to each block, in that block's shape. That is the
    /// marginals, summed over the factors that share a table. They are 0 where log Z is -inf.
    pub fn marginals(&self, potentials: &Potentials) -> Result<(Array1<f64>, Vec<Array3<f64>>)> {
        self.run(potentials, Task::Marginals).map(|found| (found.log_z.into(), found.tables))
    }

    /// The derivative of the marginals along a direction, which has the shapes of the tables: the
    /// Hessian of log Z times that direction.
    pub fn hessian_product(
        &self,
        potentials: &Potentials,
        direction: &[ArrayView3<f64>],
    ) -> Result<Vec<Array3<f64>>> {
        if !direction
            .iter()
            .map(|block| block.dim())
            .eq(potentials.tables.iter().map(|block| block.dim()))
        {
            return Err(invalid_argument!("the direction must have the shapes of the tables"));
        }
        let direction = Vec::from_iter(direction.iter().map(|block| block.view()));
        Ok(self.run(potentials, Task::Along(&direction))?.tables)
    }

    /// The best assignment of each member, with -1 for a variable that is not present, and for all
    /// if no assignment has any weight.
    pub fn decode(&self, potentials: &Potentials) -> Result<Array2<i64>> {
        let Outputs { log_z, states, .. } = self.run(potentials, Task::Decode)?;
        Ok(Array2::from_shape_vec((log_z.len(), self.blocks[0][1]), states)
            .expect("a state for each variable"))
    }

    /// Returns the size of the batch.
    fn check(&self, Potentials { tables, labels, mask }: &Potentials) -> Result<usize> {
        if tables.len() != self.blocks.len() {
            return Err(invalid_argument!(
                "the graph has {} blocks of tables, not {}",
                self.blocks.len(),
                tables.len()
            ));
        }
        let (batch, model) = (tables[0].dim().0, self.plan.model());
        for (at, (block, &[_, factors, entries])) in tables.iter().zip(&self.blocks).enumerate() {
            if factors > 0
                && ![(batch, factors, entries), (batch, 1, entries)].contains(&block.dim())
            {
                return Err(invalid_argument!(
                    "block {at} has shape {:?}, not {:?}",
                    block.dim(),
                    (batch, factors, entries)
                ));
            }
        }
        let shapes =
            labels.map(|labels| labels.dim()).into_iter().chain(mask.map(|mask| mask.dim()));
        if let Some(shape) =
            shapes.into_iter().find(|&shape| shape != (batch, model.variable_count()))
        {
            return Err(invalid_argument!(
                "the labels and the mask must have shape {:?}, not {shape:?}",
                (batch, model.variable_count())
            ));
        }
        let is_wrong = |&((member, variable), &label): &((usize, usize), &i64)| {
            label.wrapping_add(1) as u64 > model.state_count(variable) as u64
                && mask.is_none_or(|mask| mask[[member, variable]])
        };
        match labels.iter().flat_map(|labels| labels.indexed_iter()).find(is_wrong) {
            Some(((_, variable), label)) => Err(crate::Error::UnknownState(format!(
                "{label} is neither a state of variable {variable} nor -1"
            ))),
            None => Ok(batch),
        }
    }

    fn run(&self, potentials: &Potentials, task: Task) -> Result<Outputs> {
        let (batch, variables) = (self.check(potentials)?, self.blocks[0][1]);
        let zeros = |block: &ArrayView3<f64>| {
            Ok(Array3::from_shape_vec(block.dim(), try_zeros(block.len())?)
                .expect("an entry for each"))
        };
        let with_tables =
            potentials.tables.iter().filter(|_| matches!(task, Task::Marginals | Task::Along(_)));
        let mut found = Outputs {
            log_z: vec![0.0; batch],
            tables: with_tables.map(zeros).collect::<Result<_>>()?,
            states: vec![-1; if matches!(task, Task::Decode) { batch * variables } else { 0 }],
        };
        let (log_z, states) = (Shared::new(&mut found.log_z), Shared::new(&mut found.states));
        let tables = Vec::from_iter(found.tables.iter_mut().map(|block| {
            (
                block.len() / batch.max(1),
                Shared::new(block.as_slice_mut().expect("standard layout")),
            )
        }));
        let piece = |members: std::ops::Range<usize>, job: Job| {
            let (mut plain, mut wide, mut best) = (
                Member::<Linear>::new(self, potentials),
                Member::<Wide>::new(self, potentials),
                Member::<MaxLog>::new(self, potentials),
            );
            for member in members {
                job.check()?;
                // SAFETY: this piece alone has this member.
                let (log_z, mut out) = unsafe {
                    (
                        &mut log_z.part(member, 1)[0],
                        Vec::from_iter(
                            tables.iter().map(|&(len, all)| all.part(member * len, len)),
                        ),
                    )
                };
                *log_z = match task {
                    // SAFETY: as above.
                    Task::Decode => best.decode(
                        member,
                        unsafe { states.part(member * variables, variables) },
                        job,
                    ),
                    _ => match plain.sum(member, task, &mut out, job) {
                        Err(Halt::OutOfRange) => wide.sum(member, task, &mut out, job),
                        outcome => outcome,
                    },
                }
                .map_err(Halt::into_error)?;
            }
            Ok(())
        };
        let least = (PIECE_OPERATIONS / self.plan.operations().max(1.0)) as usize;
        // Each piece has tapes of its own, so there is one for each thread.
        Job::run(|job| job.pieces(batch, least.max(batch / crate::num_threads()), 0, piece))?;
        Ok(found)
    }
}
