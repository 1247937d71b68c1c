//! Drops the states that evidence and hard zeros rule out (generalized arc consistency).

use std::cell::OnceCell;
use std::collections::VecDeque;

use super::domains::Domains;
use crate::graph::Lists;
use crate::model::{Evidence, Factor, Model, Variables, quoted};
use crate::runtime::memory::describe_bytes;
use crate::runtime::{Error, Job, Result};

/// The error for a total weight of zero, with its cause if that is known.
pub(crate) fn impossible(evidence: &Evidence, cause: Option<String>) -> Error {
    let claim = if evidence.is_empty() {
        "every assignment of the model has weight zero"
    } else {
        "the evidence is impossible under the model"
    };
    Error::ImpossibleEvidence(cause.map_or(claim.into(), |cause| format!("{claim}: {cause}")))
}

/// The states that agree with the evidence and have a non-zero entry in each of their factors.
pub(super) fn prune(model: &Model, evidence: &Evidence, job: Job) -> Result<Domains> {
    let variables = model.variables();
    /// Any method keeps a few numbers for each state.
    const BYTES_A_STATE: u64 = 32;
    let bytes = BYTES_A_STATE * variables.state_total() as u64;
    if !super::Exact::default().allows(bytes / 2) {
        return Err(Error::TooLarge(format!(
            "the variables have {} states in all, which would take {} or more",
            variables.state_total(),
            describe_bytes(bytes as f64)
        )));
    }
    let mut domains = Domains::full(variables);
    let mut restrict = |variable: usize, keep: &dyn Fn(usize) -> bool| {
        domains.retain(variables, variable, keep);
        match domains.sizes[variable] {
            0 => Err(impossible(
                evidence,
                Some(format!("it leaves {} no state", quoted(&model.name(variable)))),
            )),
            _ => Ok(()),
        }
    };
    for (variable, observed) in evidence.observations() {
        restrict(variable, &|state| state == observed)?;
    }
    for (variable, weights) in &evidence.likelihoods {
        restrict(*variable as usize, &|state| weights[state] > 0.0)?;
    }

    match Propagator::new(model).run(&mut domains, None, &mut |_, _| {}, job)? {
        None => Ok(domains),
        Some(factor) => Err(impossible(
            evidence,
            Some(format!(
                "the factor on {} is zero at every state that is left",
                variables.describe(factor.scope())
            )),
        )),
    }
}

/// The factors that have zeros.
pub(super) struct Propagator<'a> {
    variables: &'a Variables,
    constraints: Vec<Factor<'a>>,
    /// For each variable, its constraints; made on first use.
    touching: OnceCell<Lists>,
    queued: Vec<bool>,
    support: Support,
    /// How many times a constraint has been looked at.
    pub work: usize,
}

impl<'a> Propagator<'a> {
    pub fn new(model: &'a Model) -> Self {
        let groups = model.groups().filter(|(_, group)| group.has_zeros);
        let constraints: Vec<Factor> = groups.flat_map(|(_, group)| group.factors()).collect();
        Propagator {
            variables: model.variables(),
            queued: vec![false; constraints.len()],
            constraints,
            touching: OnceCell::new(),
            support: Support::default(),
            work: 0,
        }
    }

    /// Drops states until each has support, starting from the constraints of one variable or from
    /// all. `before` is shown each variable that is about to lose some. Returns a factor that is
    /// left with only zeros, if there is one.
    pub fn run(
        &mut self,
        domains: &mut Domains,
        from: Option<usize>,
        before: &mut dyn FnMut(&Domains, usize),
        job: Job,
    ) -> Result<Option<Factor<'a>>> {
        let Propagator { variables, constraints, touching, queued, support, work } = self;
        let around = |variable: usize| {
            let pairs = || {
                (0..).zip(constraints.iter()).flat_map(|(at, factor)| {
                    factor.variables().iter().map(move |&variable| (variable, at))
                })
            };
            &touching.get_or_init(|| Lists::grouped(variables.len(), pairs()))[variable]
        };
        let mut queue: VecDeque<u32> = from.map_or_else(
            || (0..constraints.len() as u32).collect(),
            |variable| around(variable).iter().copied().collect(),
        );
        queue.iter().for_each(|&constraint| queued[constraint as usize] = true);
        while let Some(constraint) = queue.pop_front() {
            let factor = constraints[constraint as usize];
            *work += 1;
            job.check_at(*work)?;
            if !support.find(variables, domains, factor) {
                queue
                    .into_iter()
                    .chain([constraint])
                    .for_each(|other| queued[other as usize] = false);
                return Ok(Some(factor));
            }
            let mut start = 0;
            for ((variable, size), &missing) in
                factor.scope().zip(factor.shape()).zip(&support.missing)
            {
                if missing > 0 {
                    before(domains, variable);
                    domains.retain(variables, variable, |state| support.seen[start + state]);
                    queue.extend(
                        around(variable).iter().filter(|&&other| {
                            !std::mem::replace(&mut queued[other as usize], true)
                        }),
                    );
                }
                start += size;
            }
            queued[constraint as usize] = false;
        }
        Ok(None)
    }
}

/// For each state of each variable, whether [`prune`] keeps it; empty if it keeps all.
pub(crate) fn possible_states(model: &Model, evidence: &Evidence, job: Job) -> Result<Vec<bool>> {
    let (variables, domains) = (model.variables(), prune(model, evidence, job)?);
    let mut possible = vec![false; if domains.is_full() { 0 } else { variables.state_total() }];
    for variable in (0..variables.len()).filter(|_| !domains.is_full()) {
        domains
            .states(variables, variable)
            .for_each(|state| possible[variables.offsets[variable] + state] = true);
    }
    Ok(possible)
}

/// Which states of a factor's variables take part in a non-zero entry.
#[derive(Default)]
struct Support {
    /// The states of each axis, one axis after another.
    seen: Vec<bool>,
    /// For each axis, how many of its kept states are not yet seen.
    missing: Vec<u32>,
}

/// A part of a table: its axes from `axis` on, whose states start at `start` in `seen`.
#[derive(Clone, Copy)]
struct Slab<'a> {
    entries: &'a [f64],
    axis: usize,
    start: usize,
}

impl Support {
    /// Tells whether there is a non-zero entry at all.
    fn find(&mut self, variables: &Variables, domains: &Domains, factor: Factor) -> bool {
        self.seen.clear();
        self.seen.resize(factor.shape().iter().sum(), false);
        self.missing.clear();
        self.missing.extend(factor.scope().map(|variable| domains.sizes[variable]));
        match factor.parameters() {
            &[only] if factor.shape().is_empty() => only != factor.scale().zero(),
            entries => self.search(variables, domains, factor, Slab { entries, axis: 0, start: 0 }),
        }
    }

    fn search(
        &mut self,
        variables: &Variables,
        domains: &Domains,
        factor: Factor,
        slab: Slab,
    ) -> bool {
        let Slab { entries, axis, start } = slab;
        let (size, zero) = (factor.shape()[axis], factor.scale().zero());
        let states = domains.states(variables, factor.variables()[axis] as usize);
        let mut any = false;
        if axis + 1 == factor.shape().len() {
            let (seen, mut new) = (&mut self.seen[start..], 0);
            for state in states {
                let found = entries[state] != zero;
                new += u32::from(found & !seen[state]);
                seen[state] |= found;
                any |= found;
            }
            self.missing[axis] -= new;
            return any;
        }
        let len = entries.len() / size;
        for state in states {
            let nothing_to_learn = any
                && self.seen[start + state]
                && self.missing[axis + 1..].iter().all(|&missing| missing == 0);
            let inner = Slab {
                entries: &entries[state * len..][..len],
                axis: axis + 1,
                start: start + size,
            };
            if !nothing_to_learn && self.search(variables, domains, factor, inner) {
                self.missing[axis] -=
                    u32::from(!std::mem::replace(&mut self.seen[start + state], true));
                any = true;
            }
        }
        any
    }
}
