//! Any sequence of calls builds a model or is refused. Exact inference on it matches enumeration,
//! and every other method gives distributions and keeps its bounds.
//!
//! `SAVE` names a file for the model, to study a find.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use loopfold::ndarray::{Array2, ArrayD, aview1, indices};
use loopfold::*;

fn number(source: &mut Unstructured) -> Result<f64> {
    Ok(match source.int_in_range(0..=15)? {
        0 => source.arbitrary()?,
        1 => *source.choose(&[1e-300, 1e300, -1e5, 1e5, f64::NEG_INFINITY, -700.0])?,
        2 | 3 => 0.0,
        small => f64::from(small - 3) / 4.0,
    })
}

fn build(source: &mut Unstructured) -> Result<(Model, Evidence)> {
    let (mut model, mut evidence) = (Model::new(), Evidence::new());
    for name in 0..source.int_in_range(0..=7)? {
        let _ = model.add_variable(&name.to_string(), source.int_in_range(0..=3)?);
    }
    while !source.is_empty() {
        let scope: Vec<usize> = (0..source.int_in_range(0..=3)?)
            .map(|_| source.int_in_range(0..=7))
            .collect::<Result<_>>()?;
        let shape = scope
            .iter()
            .map(|&variable| model.variable(variable).map_or(2, |at| model.state_count(at)));
        let mut table = ArrayD::zeros(shape.collect::<Vec<_>>());
        table.iter_mut().try_for_each(|entry| number(source).map(|number| *entry = number))?;
        let (scopes, weight) =
            (Array2::from_shape_vec((1, scope.len()), scope.clone()).unwrap(), [number(source)?]);
        let _ = match (source.int_in_range(0..=7)?, &scope[..]) {
            (0, [parents @ .., child]) => model.add_cpt(*child, parents, &table),
            (1, _) => model.add_factors(scopes.view(), Tables::Potts(aview1(&weight))),
            (2, _) => model.add_factors(
                scopes.view(),
                Tables::TruncatedLinear(aview1(&weight), number(source)?),
            ),
            (3, &[variable, state]) => {
                evidence.clone().observe(&model, variable, state).map(|more| evidence = more)
            }
            (kind, _) => model.add_factor(
                &scope,
                &table,
                if kind % 2 == 0 { Scale::Log } else { Scale::Linear },
            ),
        };
    }
    Ok((model, evidence))
}

fn enumerate(model: &Model, evidence: &Evidence) -> f64 {
    let counts: Vec<usize> =
        (0..model.variable_count()).map(|variable| model.state_count(variable)).collect();
    let all = indices(counts)
        .into_iter()
        .map(|states| Vec::from_iter((0..model.variable_count()).map(|at| states[at])));
    let agreeing = all.filter(|states| {
        evidence.observations().all(|(variable, state)| states[variable] == state)
    });
    let scores: Vec<f64> = agreeing.map(|states| model.log_score(&states).unwrap()).collect();
    let top = scores.iter().copied().fold(f64::MIN, f64::max);
    top + scores.iter().map(|score| (score - top).exp()).sum::<f64>().ln()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok((model, evidence)) = build(&mut Unstructured::new(bytes)) else { return };
    if let Ok(path) = std::env::var("SAVE") {
        write(&model, path).unwrap();
        println!("{:?}", Vec::from_iter(evidence.observations()));
    }
    let largest = model
        .parameters()
        .into_iter()
        .filter(|log| log.is_finite())
        .fold(1.0, |most: f64, log| most.max(log.abs()));
    // Logs past 1e6 lose what 64 bits must.
    let (truth, slack) =
        (enumerate(&model, &evidence), 1e-9 * largest * model.factor_count().max(1) as f64);
    let max_iterations = 30;
    let methods: [&dyn Method; 9] = [
        &Exact::default(),
        &LoopyBP { max_iterations, ..Default::default() },
        &TreeReweighted { max_iterations, effort: 0.0, ..Default::default() },
        &MeanField { max_iterations, ..Default::default() },
        &RSP::default(),
        &FaceBP { max_iterations, ..Default::default() },
        &RegionBP { max_iterations, ..Default::default() },
        &ClusterBP { max_iterations, max_table_size: 4, ..Default::default() },
        &MiniBucket { max_iterations, max_table_size: 4, ..Default::default() },
    ];
    // The generalized methods promise nothing for logs so large, unless they are avoidable masks.
    let is_tame = model.parameters().into_iter().all(|log| log.abs() < 1e7 || log < -1e12)
        && truth.abs() < 1e9;
    for (at, method) in
        methods.into_iter().enumerate().filter(|&(at, _)| at < 5 || is_tame || largest < 1e7)
    {
        match infer(&model, &evidence, method) {
            Ok(found) => {
                let [lower, upper] = found.log_z_bounds();
                assert!(
                    lower - slack <= truth && truth <= upper + slack,
                    "method {at}: {truth} in {lower}, {upper}"
                );
                assert!(found.log_z().is_none_or(f64::is_finite), "method {at}: {found:?}");
                assert!(
                    found.marginals().rows().into_iter().all(|row| (row.sum() - 1.0).abs() < 1e-9),
                    "method {at}: {:?}",
                    found.marginals()
                );
            }
            Err(Error::ImpossibleEvidence(_)) => {
                assert_eq!(truth, f64::NEG_INFINITY, "method {at}")
            }
            Err(Error::InvalidArgument(_)) if at > 0 => {}
            Err(other) => panic!("method {at}: {other}"),
        }
    }
});
