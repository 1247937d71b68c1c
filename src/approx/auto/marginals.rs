//! `auto` for marginals: each method that suits the core gets a share of the time.

use std::sync::Arc;
use std::time::Instant;

use super::verdict::{Estimate, Findings};
use super::{Auto, Budget, at_most, one_iteration};
use crate::approx::bucket::{Rule, Sample, Sampler, Solver};
use crate::approx::{Control, FaceBP, LoopyBP, MeanField};
use crate::exact::{Reduced, beliefs};
use crate::model::{Beliefs, Evidence, Model};
use crate::runtime::{Error, Job, Result, num_threads};

/// The bytes that face BP takes for each entry of the core.
const FACE_BYTES: u64 = 300;
/// On a core with more variables than this, a few clamped ones no longer repay their runs.
const CLAMPED_VARIABLES: usize = 2000;
/// Sampling is tried if there are this many seconds for each variable of the core.
const SAMPLING_SECONDS: f64 = 2e-4;
/// The fewest trellises whose spread tells their error.
const REPLICATES: usize = 4;

impl Auto {
    pub(crate) fn beliefs(
        &self,
        model: &Model,
        evidence: &Evidence,
        control: &mut Control,
    ) -> Result<Beliefs> {
        let budget = Budget::new(self)?;
        if let Some(exact) = budget.exact(model, |limits| beliefs(model, evidence, None, limits))? {
            return Ok(exact.with_factor_limits(evidence, &budget.limits));
        }
        let reduce =
            || budget.spend(0.3, |job| Reduced::new(model, evidence, false, &budget.limits, job));
        if let Some(reduced) = budget.allows_reduction(model).then(reduce).transpose()?.flatten()
            && let Some(Estimate { summary, tables }) = explore(&reduced, &budget)?.verdict()
        {
            control.unconverged = summary.residuals.last().copied().filter(|_| !summary.converged);
            return reduced.beliefs(summary, tables);
        }
        match budget.spend(1.0, |_| LoopyBP::default().beliefs(model, evidence, control))? {
            Some(found) => Ok(found),
            None => one_iteration().beliefs(model, evidence, control),
        }
    }
}

/// Runs the methods on the core, from the cheapest up.
fn explore(reduced: &Arc<Reduced>, budget: &Budget) -> Result<Findings> {
    let (core, none, quiet) = (&reduced.core, &Evidence::new(), Control::default);
    let samples = budget.seconds() > SAMPLING_SECONDS * core.variable_count() as f64;
    let mut findings = Findings::default();
    let loopy = budget.spend(if samples { 0.05 } else { 0.2 }, |_| {
        let found =
            LoopyBP { tolerance: 1e-7, ..LoopyBP::default() }.beliefs(core, none, &mut quiet())?;
        Ok((found.summary.clone(), found.factor_tables()?))
    });
    findings.add(loopy.map_err(|error| reduced.blame(error))?);
    if core.groups().all(|(_, group)| group.shape.len() <= 2)
        && budget.limits.allows(FACE_BYTES * core.table_entries() as u64)
    {
        let method = FaceBP {
            clamp: (core.variable_count() > CLAMPED_VARIABLES).then_some(0),
            ..FaceBP::default()
        };
        let mut share = if samples { 0.3 } else { 0.7 };
        let (start, seconds) = (Instant::now(), budget.seconds());
        findings.add(budget.spend(share, |job| method.on_core(reduced, &mut quiet(), job))?);
        // Each further binary variable doubles the work.
        share -= start.elapsed().as_secs_f64() / seconds;
        let more = (0.5 * share.max(0.0) * seconds / start.elapsed().as_secs_f64()).log2().min(6.0)
            as usize;
        if more >= 2
            && method.clamp.is_none()
            && core.variables().sizes.iter().all(|&size| size == 2)
            && budget.limits.allows((FACE_BYTES * core.table_entries() as u64) << more)
        {
            let method = FaceBP { clamp: Some(2 + more), ..method };
            findings.add(budget.spend(share, |job| method.on_core(reduced, &mut quiet(), job))?);
        }
    }
    let field = budget.spend(0.05, |_| {
        MeanField { max_iterations: 100, tolerance: 1e-4 }.beliefs(core, none, &mut quiet())
    });
    findings.bound(field?.map(|field| field.log_z_bounds()));
    let Some(program) = budget.buckets(reduced, if samples { 0.025 } else { 0.05 })? else {
        return Ok(findings);
    };
    let run = |solver: &mut Solver, share, limits| {
        budget.spend(share, |job| solver.run(limits, &mut quiet(), job))
    };
    findings.add(run(
        &mut Solver::new(reduced, &program, Rule::Join)?,
        if samples { 0.25 } else { 0.7 },
        at_most(200, 1e-6),
    )?);
    if program.splits == 0 {
        return Ok(findings);
    }
    let mut solver = Solver::new(reduced, &program, Rule::Bound)?;
    let bounded = run(&mut solver, if samples { 0.25 } else { 0.9 }, at_most(6, 1e-3))?;
    let guides = samples && bounded.is_some();
    findings.add(bounded);
    if guides && let Some(Some(sampler)) = budget.spend(0.3, |job| solver.sampler(job))? {
        sample(&sampler, budget, &mut findings)?;
    }
    Ok(findings)
}

/// Draws trellises in waves, one for each thread, and widens them to fill the time.
fn sample(sampler: &Sampler, budget: &Budget, findings: &mut Findings) -> Result<()> {
    let threads = num_threads();
    let widest = budget.limits.byte_limit().min(4 << 30) as f64
        / 2.0
        / sampler.bytes_per_node
        / threads as f64;
    let (mut width, mut kept_width, mut seed) = (widest.min(32.0), 0.0, 0);
    let mut narrower = Vec::new();
    while width >= 8.0 && !findings.is_settled() {
        let start = Instant::now();
        let wave = |job: Job| {
            job.parallel_if(true, |job| {
                job.map::<Option<Sample>, Error>(threads, |at| {
                    (sampler.draw)(width as usize, seed + at as u64, job)
                })
            })
        };
        let Some(wave) = budget.spend(0.97, wave)? else { break };
        // Much narrower ones would only add noise.
        if width > 3.0 * kept_width && wave.iter().any(Option::is_some) {
            narrower = std::mem::take(&mut findings.samples);
            kept_width = width;
        }
        findings.bound(wave.iter().flatten().map(|sample| [sample.lower_bound, f64::INFINITY]));
        findings.samples.extend(wave.into_iter().flatten());
        seed += threads as u64;
        let growth = |done: usize| {
            0.85 * budget.seconds()
                / start.elapsed().as_secs_f64()
                / REPLICATES.saturating_sub(done).div_ceil(threads).max(1) as f64
        };
        let growth = if growth(0) > 3.0 {
            growth(0).min(32.0)
        } else {
            growth(findings.samples.len()).min(1.5)
        };
        if 5.0 * growth * width < kept_width || findings.samples.len() > 256 {
            break;
        }
        width = widest.min(width * growth);
    }
    // One alone has no spread.
    if findings.samples.len() == 1 && !findings.is_settled() {
        findings.samples.extend(narrower.pop());
    }
    Ok(())
}
