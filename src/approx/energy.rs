//! Free energies of given beliefs. They have the sign of log Z, which they bound or approximate.

use ndarray::{ArrayView1, ArrayViewD};

use crate::model::{Evidence, Factor, Model, quoted};
use crate::runtime::{Result, invalid_argument};
use crate::table::math::{compensated_sum, expectation};

pub(super) fn entropy<'a>(probabilities: impl IntoIterator<Item = &'a f64>) -> f64 {
    -expectation(probabilities.into_iter().map(|&probability| (probability, probability.ln())))
}

pub(super) fn check_distribution(
    belief: ArrayViewD<f64>,
    shape: &[usize],
    of: impl Fn() -> String,
) -> Result<()> {
    if belief.shape() != shape {
        return Err(invalid_argument!(
            "the belief of {} has shape {:?}, not {shape:?}",
            of(),
            belief.shape()
        ));
    }
    if !belief.iter().all(|&probability| probability >= 0.0) || (belief.sum() - 1.0).abs() > 1e-6 {
        return Err(invalid_argument!("the belief of {} must sum to 1 and not be negative", of()));
    }
    Ok(())
}

/// Checks the marginals, and returns the expected log weight of the evidence under them.
pub(super) fn evidence_energy(
    model: &Model,
    evidence: &Evidence,
    marginals: &[ArrayView1<f64>],
) -> Result<f64> {
    evidence.check(model)?;
    if marginals.len() != model.variable_count() {
        return Err(invalid_argument!(
            "there are {} marginals for {} variables",
            marginals.len(),
            model.variable_count()
        ));
    }
    for (variable, marginal) in marginals.iter().enumerate() {
        check_distribution(marginal.into_dyn(), &[model.state_count(variable)], || {
            quoted(&model.name(variable))
        })?;
    }
    let strays = |(variable, state): (usize, usize)| {
        marginals[variable].indexed_iter().any(|(other, &p)| other != state && p > 0.0)
    };
    let soft = evidence
        .likelihoods
        .iter()
        .flat_map(|(variable, weights)| marginals[*variable as usize].iter().zip(weights));
    Ok(if evidence.observations().any(strays) {
        f64::NEG_INFINITY
    } else {
        expectation(soft.map(|(&p, weight)| (p, weight.ln())))
    })
}

/// The product of the marginals of a factor's variables, as a row-major table.
pub(super) fn product_table<'a>(
    factor: Factor,
    marginal: impl Fn(usize) -> ArrayView1<'a, f64>,
) -> Vec<f64> {
    factor.scope().fold(vec![1.0], |table, variable| {
        let marginal = marginal(variable);
        table.iter().flat_map(|outer| marginal.iter().map(move |inner| outer * inner)).collect()
    })
}

pub(super) fn expected_log<'a>(factor: Factor, belief: impl IntoIterator<Item = &'a f64>) -> f64 {
    expectation(
        belief
            .into_iter()
            .enumerate()
            .map(|(entry, &probability)| (probability, factor.log_entry(entry))),
    )
}

/// The energy functional `Σ E[ln φ] + H` of the product of `marginals`: a lower bound on log Z,
/// short of it by the Kullback-Leibler divergence from that product to the model.
pub fn energy_functional(
    model: &Model,
    evidence: &Evidence,
    marginals: &[ArrayView1<f64>],
) -> Result<f64> {
    let of_evidence = evidence_energy(model, evidence, marginals)?;
    let energies = model
        .factors()
        .map(|factor| expected_log(factor, &product_table(factor, |variable| marginals[variable])));
    Ok(compensated_sum(energies.chain(marginals.iter().map(entropy)).chain([of_evidence])))
}

/// The Bethe free energy `Σ E[ln φ] + Σ H(factor) - Σ (degree - 1) H(variable)` of a belief for
/// every variable and every factor. The fixed points of loopy BP are its stationary points.
pub fn bethe_free_energy(
    model: &Model,
    evidence: &Evidence,
    marginals: &[ArrayView1<f64>],
    factor_marginals: &[ArrayViewD<f64>],
) -> Result<f64> {
    let mut terms = vec![evidence_energy(model, evidence, marginals)?];
    if factor_marginals.len() != model.factor_count() {
        return Err(invalid_argument!(
            "there are {} factor marginals for {} factors",
            factor_marginals.len(),
            model.factor_count()
        ));
    }
    let mut counting_numbers = vec![1.0; model.variable_count()];
    for (position, (factor, belief)) in model.factors().zip(factor_marginals).enumerate() {
        check_distribution(belief.view(), factor.shape(), || format!("factor {position}"))?;
        factor.scope().for_each(|variable| counting_numbers[variable] -= 1.0);
        terms.push(expected_log(factor, belief) + entropy(belief));
    }
    terms.extend(
        marginals.iter().zip(counting_numbers).map(|(marginal, count)| count * entropy(marginal)),
    );
    Ok(compensated_sum(terms.into_iter()))
}
