//! Mini-buckets as steps of the exact engine's kind.
//!
//! Each part of a split bucket ends with a step that multiplies its product by a *shift*, a table
//! on the bucket's variable, and sums that variable out. The shifts are all that iterations change.

use std::ops::Range;

use crate::exact::{Builder, Circuit, Table};
use crate::graph::{Buckets, Hypergraph, Lists};
use crate::runtime::{Job, Result};

pub(super) struct Bucket {
    pub variable: usize,
    /// The last step of each part. In a split bucket its inputs are the shift and the product.
    pub ends: Range<usize>,
    /// The given tables that it uses.
    pub factors: Vec<usize>,
}

pub(crate) struct Program {
    /// Its leaves are a table of ones for each variable, then the factors, then the shifts.
    pub(super) circuit: Circuit,
    pub(super) buckets: Vec<Bucket>,
    /// The variables of every table, the slowest first.
    pub(super) scopes: Lists,
    pub(super) factors: Range<usize>,
    /// See [`Buckets::descent`].
    pub(super) descent: Vec<u32>,
    pub splits: usize,
}

impl Program {
    pub fn new(tables: &Hypergraph, buckets: &Buckets, job: Job) -> Result<Self> {
        let (count, factors) = (tables.sizes.len(), tables.scopes.len());
        let (mut builder, mut scopes) =
            (Builder::new(&tables.sizes, factors, false), Lists::default());
        (0..count as u32).for_each(|variable| scopes.push([variable]));
        let shifts = buckets
            .by_variable()
            .filter(|parts| parts.len() > 1)
            .flatten()
            .map(|part| std::slice::from_ref(&part.variable));
        for scope in tables.scopes.iter().chain(shifts) {
            builder.circuit.leaf_lens.push(tables.entries(scope) as u32);
            scopes.push(scope.iter().copied());
        }
        let table = |id: usize, scopes: &Lists| Table { id: id as u32, scope: scopes[id].into() };
        let (mut ids, mut next_shift) = (Vec::from_iter(count..count + factors), count + factors);
        let mut program = Vec::new();
        for parts in buckets.by_variable() {
            job.check_at(program.len() * 15)?;
            let (variable, mut lasts) = (parts[0].variable, Vec::new());
            let mut contract = |a: usize, b: usize, summed: Option<u32>, scopes: &mut Lists| {
                scopes.push(
                    builder
                        .contract(&table(a, scopes), &table(b, scopes), |other| {
                            Some(other) != summed
                        })
                        .scope,
                );
                scopes.len() - 1
            };
            for part in parts {
                let mut inputs: Vec<usize> =
                    part.inputs.iter().map(|&input| ids[input as usize]).collect();
                inputs.sort_by(|&a, &b| {
                    tables.entries(&scopes[a]).total_cmp(&tables.entries(&scopes[b]))
                });
                let other = match (parts.len(), inputs.len()) {
                    (1, 1) => variable as usize,
                    (1, _) => inputs.pop().expect("two or more"),
                    _ => {
                        next_shift += 1;
                        next_shift - 1
                    }
                };
                let product = inputs
                    .into_iter()
                    .reduce(|a, b| contract(a, b, None, &mut scopes))
                    .expect("a part has a table");
                lasts.push([other, product]);
            }
            ids.extend(
                lasts
                    .into_iter()
                    .map(|[other, product]| contract(other, product, Some(variable), &mut scopes)),
            );
            let (end, inputs) =
                (builder.circuit.steps.len(), parts.iter().flat_map(|part| &part.inputs));
            let own =
                inputs.map(|&input| input as usize).filter(|&input| input < factors).collect();
            program.push(Bucket {
                variable: variable as usize,
                ends: end - parts.len()..end,
                factors: own,
            });
        }
        let mut circuit = builder.circuit;
        circuit.roots =
            ids.iter().filter(|&&id| scopes[id].is_empty()).map(|&id| id as u32).collect();
        let (factors, descent) = (count..count + factors, buckets.descent(tables));
        Ok(Program { circuit, buckets: program, scopes, factors, descent, splits: buckets.splits })
    }

    /// The cost of a pass forward and back, as [`Plan::operations`](crate::Plan::operations) counts it.
    pub fn operations(&self) -> f64 {
        3.0 * self.circuit.operations()
    }

    /// The bytes of a run with the widest numbers.
    pub fn bytes(&self) -> f64 {
        let lens = (0..self.scopes.len()).map(|table| self.circuit.len(table) as f64);
        16.0 * (1.5 * lens.clone().sum::<f64>() + 3.0 * lens.fold(0.0, f64::max))
    }
}
